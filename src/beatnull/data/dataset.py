"""A dataset: samples with their feature blocks, outcomes and metadata."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from beatnull.data.outcomes import ContinuousOutcome, Outcome
from beatnull.preprocessing.normalization import Transform

CONTROL_PANEL = "synthetic"
POSITIVE_CONTROL = "state1"
NEGATIVE_CONTROL = "state0"
NON_EXPRESSION_SCALES = ("binary", "mixed")  # of flags, and of columns in several units
EXPRESSION = "expression"
"""The name of the first feature block."""
KEYS = ["panel", "drug"]
"""The columns that identify an outcome in every result table."""
# Covariates that are derived, and so need not be columns of a file.
TISSUE = "tissue"
GENERAL_SENSITIVITY = "general_sensitivity"
BLOCKS_MEASURED = "blocks_measured"
SIGNATURE_SCORE = "signature score"


@dataclass(frozen=True)
class FeatureBlock:
    """The features of one assay.

    A block for training holds the selected features on a log scale. A block for prediction holds
    all columns of its file as they were read, because the model applies its own preprocessing.

    Attributes
    ----------
    values : DataFrame
        Samples by features. NaN marks a missing value. In a block for prediction, the sample ids
        and the column names may repeat.
    transform : str
        The transform that has been applied to ``values``.
    probes : dict
        The source column of each feature that had several columns or another name.
    symbols : list of str
        In a block for prediction, the feature name of each column.
    requested_features : list of str
        The features that the user named.
    background : DataFrame
        If the features are a signature, a random sample of all features to compare it with.
    source : str
        The file, as messages name it.
    gene_sets : dict
        The measured genes of each set to test.
    all_genes : DataFrame
        If there are gene sets, the values of every measured gene.
    weights : dict
        The published weight of each feature, if models may use only their weighted sum.
    aliases : list of list of str
        In a block for prediction, the file's other names for its columns: one list per field.
    missing_features : list of str
        The names of a signature that the file lacks.
    schema : dict
        The layout, name fields, quantity and scale of the file.
    """

    values: pd.DataFrame
    transform: Transform = "none"
    probes: dict[str, str] = field(default_factory=dict)
    symbols: list[str] = field(default_factory=list)
    requested_features: list[str] = field(default_factory=list)
    background: pd.DataFrame = field(default_factory=pd.DataFrame)
    source: str = ""
    gene_sets: dict[str, list[str]] = field(default_factory=dict)
    all_genes: pd.DataFrame = field(default_factory=pd.DataFrame)
    weights: dict[str, float] = field(default_factory=dict)
    aliases: list[list[str]] = field(default_factory=list)
    missing_features: list[str] = field(default_factory=list)
    schema: dict[str, Any] = field(default_factory=dict)

    @property
    def model_values(self) -> pd.DataFrame:
        """The columns that tests and models use: ``values``, or their weighted sum."""
        if not self.weights:
            return self.values
        imputed = self.values.fillna(self.values.mean())
        return (imputed @ pd.Series(self.weights)).to_frame(SIGNATURE_SCORE)


@dataclass(frozen=True)
class Dataset:
    """Everything that the files of one panel or cohort hold, parsed and matched by sample.

    Attributes
    ----------
    blocks : dict of FeatureBlock
        By name. The first is `EXPRESSION`.
    outcomes : dict of Outcome
        By name, each with a row for every sample.
    samples : DataFrame
        The other columns of the files, indexed by sample id. A numeric column has dtype float,
        and a categorical one has dtype str.
    structure : DataFrame
        The columns ``tissue`` and ``group``, missing where unknown. If `GENERAL_SENSITIVITY` is a
        covariate, also the sum and count of each sample's standardised responses.
    covariates : list of str
        The names of the variables that every outcome is adjusted for.
    notes : list of str
        The ingestion log: how the files were read, and what was left out.
    schema : dict
        The schema by which the files were read. It is empty if there were none.
    audit_candidates : dict of str
        The source of each column of ``samples`` that the confounder audit examines.
    signature_size : int
        If not 0, the size of a gene list that was replaced by a selection inside the folds.
    remark : str
        What the report and every verdict's note must say about the dataset.
    routine_notes : list of str
        Those of ``notes`` that need no attention.
    """

    name: str
    blocks: dict[str, FeatureBlock]
    outcomes: dict[str, Outcome]
    samples: pd.DataFrame
    structure: pd.DataFrame
    covariates: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    schema: dict[str, Any] = field(default_factory=dict)
    audit_candidates: dict[str, str] = field(default_factory=dict)
    signature_size: int = 0
    remark: str = ""
    routine_notes: list[str] = field(default_factory=list)

    @property
    def expression(self) -> pd.DataFrame:
        """The values of the first block."""
        return self.blocks[EXPRESSION].values

    @property
    def feature_names(self) -> pd.Index:
        """The columns of a task's features. A further block's are named ``block:feature``."""
        return pd.Index(
            feature if name == EXPRESSION else f"{name}:{feature}"
            for name, block in self.blocks.items()
            for feature in ([SIGNATURE_SCORE] if block.weights else block.values)
        )

    @property
    def feature_noun(self) -> str:
        """What results call the features: ``genes``, unless they are flags or of several types."""
        return "genes" if len(self.blocks) == 1 and self.has_common_scale else "features"

    @property
    def has_common_scale(self) -> bool:
        """Whether the first block holds log values of one kind, and neither flags nor a mix."""
        return self.blocks[EXPRESSION].schema.get("scale") not in NON_EXPRESSION_SCALES

    @property
    def unit(self) -> str:
        """The unit that all outcomes share."""
        return next((outcome.unit for outcome in self.outcomes.values()), "")

    @property
    def has_measurements(self) -> bool:
        """Whether the outcomes are continuous, and are the user's data and not the controls."""
        outcomes = self.outcomes.values()
        return self.name != CONTROL_PANEL and any(
            isinstance(outcome, ContinuousOutcome) for outcome in outcomes
        )

    def get_covariate_table(self, outcome_name: str = "") -> pd.DataFrame:
        """Return the covariates by sample. `GENERAL_SENSITIVITY` excludes ``outcome_name``."""
        columns = {**self.samples, TISSUE: self.structure[TISSUE]}
        if GENERAL_SENSITIVITY in self.covariates:
            values = pd.Series(self.outcomes[outcome_name].values, self.samples.index)
            scores = ((values - values.mean()) / values.std()).fillna(0)
            other_count = (self.structure["sensitivity_count"] - values.notna()).replace(0, np.nan)
            columns[GENERAL_SENSITIVITY] = (
                self.structure["sensitivity_sum"] - scores
            ) / other_count
        return pd.DataFrame({name: columns[name] for name in self.covariates}, self.samples.index)


Datasets = dict[str, Dataset]
