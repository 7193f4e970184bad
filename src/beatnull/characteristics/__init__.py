"""Characteristics of a two-class data set: those of Netzer 2022, and class separation."""

from beatnull.characteristics.cluster_quality import cluster_indices
from beatnull.characteristics.filters import information_gain, relieff, student_t
from beatnull.characteristics.groups import characterise, get_group, list_characteristics
from beatnull.characteristics.network import network_descriptors

__all__ = [
    "characterise",
    "cluster_indices",
    "get_group",
    "information_gain",
    "list_characteristics",
    "network_descriptors",
    "relieff",
    "student_t",
]
