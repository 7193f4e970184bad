"""Nodes of the meta_learning pipeline."""

import pandas as pd

from beatnull.config import Decisions, Ingestion, MetaLearning
from beatnull.execution.workers import Workers
from beatnull.meta_learning import answers, meta_table, replication
from beatnull.meta_learning.corpus import Corpus, build_corpus_table
from beatnull.meta_learning.forecaster import SEPARATION_GROUPS, Forecaster, fit_forecaster
from beatnull.meta_learning.growth import plan_growth
from beatnull.meta_learning.likeness import describe_similarity
from beatnull.meta_learning.measurement import MeasurementConfig
from beatnull.meta_learning.preparation import TwoClassDataset, TwoClassFiles, prepare_dataset
from beatnull.meta_learning.simulator import SIMULATIONS


def learn_from_corpus(
    corpus: Corpus,
    known_table: pd.DataFrame,
    meta_learning: MetaLearning,
    ingestion: Ingestion,
    seed: int,
    workers: Workers,
) -> pd.DataFrame:
    """Characterise and cross-validate ``corpus``; if it is empty, return ``known_table``."""
    return (
        build_corpus_table(corpus, meta_learning, ingestion, workers, seed)
        if corpus.paths
        else known_table
    )


def train_forecasters(
    training_table: pd.DataFrame, workers: Workers
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Fit a forecaster on the separation characteristics, and one on those of Netzer 2022."""
    work = [(training_table, groups) for groups in (SEPARATION_GROUPS, replication.PAPER_GROUPS)]
    primary, paper = workers.model_copy(update={"n_jobs": 1}).map(fit_forecaster, work)
    return primary, paper


def prepare_data_sets(
    data_set_files: dict[str, TwoClassFiles], meta_learning: MetaLearning, ingestion: Ingestion
) -> list[TwoClassDataset]:
    """Take logs where needed, and keep the most variable genes."""
    return [
        prepare_dataset(name, files, meta_learning, ingestion)
        for name, files in data_set_files.items()
    ]


def compute_filter_scores(data_sets: list[TwoClassDataset], workers: Workers) -> pd.DataFrame:
    """Summarise the genes' t statistics, information gains and ReliefF scores (Netzer 2022)."""
    return meta_table.build_characteristics_table(data_sets, workers, ["t_test", "filter"])


def compute_network_descriptors(data_sets: list[TwoClassDataset], workers: Workers) -> pd.DataFrame:
    """Describe the genes' correlation network with igraph (Netzer 2022)."""
    return meta_table.build_characteristics_table(data_sets, workers, ["network"])


def compute_cluster_indices(data_sets: list[TwoClassDataset], workers: Workers) -> pd.DataFrame:
    """Measure how cleanly the samples fall into two, three and four clusters (Netzer 2022)."""
    return meta_table.build_characteristics_table(data_sets, workers, ["clusters"])


def compute_class_separation(data_sets: list[TwoClassDataset], workers: Workers) -> pd.DataFrame:
    """Compute beatnull's own characteristics: effect sizes and closed-form held-out errors."""
    return meta_table.build_characteristics_table(data_sets, workers, SEPARATION_GROUPS)


def forecast_by_paper(
    filter_scores: pd.DataFrame,
    network_descriptors: pd.DataFrame,
    cluster_indices: pd.DataFrame,
    paper_forecaster: pd.DataFrame,
) -> pd.DataFrame:
    """Forecast the four errors from the characteristics of Netzer 2022 alone."""
    table = meta_table.join_characteristics(filter_scores, network_descriptors, cluster_indices)
    errors = Forecaster(paper_forecaster).forecast(table)[0]
    return table[["dataset"]].join(pd.DataFrame(errors, columns=meta_table.ERRORS))


def forecast_errors(
    data_sets: list[TwoClassDataset],
    class_separation: pd.DataFrame,
    forecaster: pd.DataFrame,
    paper_forecast: pd.DataFrame,
    meta_learning: MetaLearning,
    decisions: Decisions,
    seed: int,
    workers: Workers,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Forecast the four errors from the class separation, and plan for more samples."""
    level = meta_learning.level
    forecasts = answers.build_forecast_table(
        Forecaster(forecaster),
        class_separation,
        paper_forecast[meta_table.ERRORS].to_numpy(),
        level=level,
        settings=meta_learning.preparation,
    )
    if meta_learning.verify:
        config = MeasurementConfig(meta_learning.repeats, meta_learning.balancing)
        forecasts = answers.add_measured_errors(
            forecasts, meta_table.build_errors_table(data_sets, config, workers, seed=seed)
        )
    sizes = decisions.model_copy(update={"n_samples": meta_learning.n_samples})
    return plan_growth(forecasts, data_sets, sizes, workers, level=level)


def find_likeness(characteristics: pd.DataFrame, paper_forecaster: pd.DataFrame) -> pd.DataFrame:
    """Return each data set's indicators of difficulty and its nearest training data sets."""
    return describe_similarity(Forecaster(paper_forecaster), characteristics)


def validate_forecaster(training_table: pd.DataFrame, workers: Workers) -> pd.DataFrame:
    """Score the forecaster by leave-one-study-out validation, for each set of characteristics."""
    return answers.compare_forecasters(training_table, workers)


def simulate_data_sets(workers: Workers, meta_learning: MetaLearning, seed: int) -> pd.DataFrame:
    """Draw, characterise and cross-validate the simulated data sets."""
    simulations = {str(name): SIMULATIONS[name] for name in meta_learning.simulations}
    config = MeasurementConfig(repeats=1, balancing="none", trees=meta_learning.experiment_trees)
    return meta_table.build_simulated_table(
        simulations, config, workers, n_data_sets=meta_learning.simulated_data_sets, seed=seed
    )


def fit_regressors(
    table: pd.DataFrame, workers: Workers, meta_learning: MetaLearning, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Predict held-out errors with the three regressors of Netzer 2022."""
    return replication.evaluate_regressors(
        table, workers, n_trees=meta_learning.experiment_trees, seed=seed
    )


def tune_forest(
    simulated_table: pd.DataFrame, meta_learning: MetaLearning, seed: int
) -> pd.DataFrame:
    """Score the forest regressor at each value of mtry (Netzer 2022, Table 6)."""
    return replication.evaluate_forest_tuning(
        simulated_table, n_trees=meta_learning.experiment_trees, seed=seed
    )


def summarise_regressors(
    simulated_predictions: pd.DataFrame,
    real_predictions: pd.DataFrame,
    simulated_importances: pd.DataFrame,
    real_importances: pd.DataFrame,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Score the regressors, and compare their rankings between simulations."""
    importances = pd.concat([simulated_importances, real_importances], ignore_index=True)
    predictions = pd.concat([simulated_predictions, real_predictions], ignore_index=True)
    scores = replication.score_regressors(predictions)
    return scores, importances, replication.compute_rank_agreement(importances)
