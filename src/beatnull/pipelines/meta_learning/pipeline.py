"""Wiring of the meta_learning pipeline."""

from kedro.pipeline import Node, Pipeline

from beatnull.meta_learning.meta_table import join_characteristics
from beatnull.pipelines.meta_learning import nodes
from beatnull.pipelines.wiring import create_node, create_stage

_GROUPS = ["filter_scores", "network_descriptors", "cluster_indices", "class_separation"]


def create_pipeline() -> Pipeline:
    """Return the nodes for the forecaster, a forecast, and the experiments of Netzer 2022."""
    steps: list[Node | Pipeline] = [
        create_node(nodes.learn_from_corpus, "training_table"),
        create_node(nodes.train_forecasters, "forecaster paper_forecaster"),
        create_node(nodes.validate_forecaster, "forecast_validation"),
        create_node(nodes.prepare_data_sets, "data_sets"),
        *(create_node(getattr(nodes, f"compute_{name}"), name) for name in _GROUPS),
        Node(join_characteristics, _GROUPS, "characteristics", name="join_characteristics"),
        create_node(nodes.forecast_by_paper, "paper_forecast"),
        create_node(nodes.forecast_errors, "forecast forecast_plans"),
        create_node(nodes.find_likeness, "likeness"),
        create_node(nodes.simulate_data_sets, "simulated_table"),
        create_node(nodes.tune_forest, "forest_tuning"),
        _create_regressor_pipeline("simulated", "simulated_table"),
        _create_regressor_pipeline("real", "training_table"),
        create_node(
            nodes.summarise_regressors, "regressor_scores characteristic_importance rank_agreement"
        ),
    ]
    return create_stage("meta_learning", steps)


def _create_regressor_pipeline(source: str, table: str) -> Pipeline:
    return Pipeline(
        [create_node(nodes.fit_regressors, "predictions importances")],
        namespace=source,
        inputs={"table": table},
        outputs={name: f"{source}_{name}" for name in ("predictions", "importances")},
        parameters={"meta_learning", "seed", "workers"},
    )
