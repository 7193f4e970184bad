"""What the pipelines share."""

from collections.abc import Callable, Iterable
from inspect import signature
from typing import Any

from kedro.pipeline import Node, Pipeline

from beatnull.config import Parameters

_PARAMETER_NAMES = {*Parameters.model_fields, "workers"}


def create_node(
    function: Callable[..., Any], outputs: str, name: str = "", inputs: Iterable[str] = ()
) -> Node:
    """Return a node whose ``inputs`` default to the datasets and parameters that it names."""
    by_argument = {
        argument: f"params:{argument}" if argument in _PARAMETER_NAMES else argument
        for argument in inputs or signature(function).parameters
    }
    names = outputs.split() if " " in outputs else outputs
    return Node(function, by_argument, names, name=name or function.__name__)


def create_stage(namespace: str, nodes: Iterable[Node | Pipeline]) -> Pipeline:
    """Put nodes in a namespace, without prefixing the names of their datasets and parameters."""
    return Pipeline(nodes, namespace=namespace, prefix_datasets_with_namespace=False)
