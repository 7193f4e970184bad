"""Wiring of the reporting pipeline."""

from functools import partial, update_wrapper
from inspect import signature

from kedro.pipeline import Node, Pipeline

from beatnull.pipelines.reporting import nodes
from beatnull.pipelines.wiring import create_node, create_stage
from beatnull.reporting.sections import SECTIONS, Section


def create_pipeline(*section_names: str) -> Pipeline:
    """Return the nodes of a report with these sections."""
    sections = [SECTIONS[name] for name in section_names]
    per_outcome = {
        "study": create_node(nodes.draw_outcome_figures, "outcome_figures"),
        "validation": create_node(nodes.draw_cohort_figures, "cohort_figures"),
    }
    steps = [_create_overview_node(section) for section in sections if section.figures]
    steps += [per_outcome[name] for name in section_names if name in per_outcome]
    if {"screen", "study"} & set(section_names):
        steps.append(create_node(nodes.draw_audit_figures, "audit_figures"))
        steps.append(create_node(nodes.draw_block_figures, "block_figures"))
    tables = {"study": ["decision_curves", "signature_sizes"], "validation": ["decision_curves"]}
    steps += [
        create_node(nodes.draw_assay_figures, "assay_figures", inputs=tables[name])
        for name in section_names
        if name in tables
    ]
    if files := [node.outputs[-1] for node in steps]:
        steps.append(Node(nodes.write_images, files, "images", name="write_images"))
    texts = [
        create_node(
            section.render_html,
            f"{section.name}_section",
            f"describe_{section.name}",
            section.inputs.split(),
        )
        for section in sections
    ]
    page = Node(
        nodes.write_report, [node.outputs[0] for node in texts], "report", name="write_report"
    )
    return create_stage("reporting", [*steps, *texts, page])


def _create_overview_node(section: Section) -> Node:
    """Return the node with an output ``NAME_figure`` per figure, and last ``SECTION_files``."""
    function = nodes.draw_overview_figures
    inputs = dict.fromkeys(name for draw in section.figures for name in signature(draw).parameters)
    outputs = [f"{nodes.get_figure_name(draw)}_figure" for draw in section.figures]
    return create_node(
        update_wrapper(partial(function, section.figures), function, ["__name__", "__doc__"]),
        " ".join([*outputs, f"{section.name}_files"]),
        f"draw_{section.name}_figures",
        ["workers", *inputs],
    )
