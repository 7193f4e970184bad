import numpy as np
import pytest
from helpers import reference
from sklearn import metrics

from beatnull.data.outcomes import CategoricalOutcome, ContinuousOutcome
from beatnull.evaluation.metrics import METRICS, compute_scores


def create_classes(codes):
    return CategoricalOutcome(1.0 * codes, classes=list(map(str, range(int(codes.max()) + 1))))


def test_areas_under_the_curve_are_rs():
    table, expected = reference("input_probabilities.csv"), reference("auc.json")
    y, shares = table["class"].str[1].astype(int).to_numpy() - 1, table.iloc[:, 1:].to_numpy()
    assert METRICS["auc"].score(create_classes(y), shares) == pytest.approx(
        expected["hand_till"], abs=1e-8
    )
    binary = np.column_stack([1 - shares[:, 0], shares[:, 0]])
    assert METRICS["auc"].score(create_classes(y == 0), binary) == pytest.approx(
        expected["binary_c1_vs_rest"], abs=1e-8
    )


@pytest.mark.parametrize(("n_classes", "average"), [(2, "binary"), (3, "macro")])
def test_class_metrics_are_scikit_learns(n_classes, average):
    y, predicted = np.random.default_rng(0).integers(n_classes, size=(2, 50))
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        y, predicted, average=average
    )
    expected = {
        "accuracy": np.mean(y == predicted),
        "precision": precision,
        "recall": recall,
        "f1": f1,
    }
    assert compute_scores(create_classes(y), predicted) == pytest.approx(expected)


def test_regression_metrics_are_scikit_learns():
    y, predicted = np.random.default_rng(0).normal(size=(2, 50))
    expected = {
        "rmse": metrics.root_mean_squared_error(y, predicted),
        "r2": metrics.r2_score(y, predicted),
    }
    assert compute_scores(ContinuousOutcome(y), predicted) == pytest.approx(expected)


def test_extremes_are_left_out_of_the_thresholds_but_still_labelled():
    response = np.array([4.0] * 20 + list(range(5, 16)) + [20.0] * 2)
    labelings = ContinuousOutcome(response).derive_labelings()
    assert labelings["binary"].upper == 10
    assert labelings["binary"].outcome.targets.sum(axis=0).tolist() == [26, 7]
    assert (labelings["three_class"].lower, labelings["three_class"].upper) == pytest.approx(
        (8.3, 11.6)
    )


def test_a_censored_drug_loses_only_the_labelings_it_cannot_have():
    labelings = ContinuousOutcome(
        np.array([8.0] * 30 + [5, 5.5, 6, 6.5, 7, 7.2, 7.4])
    ).derive_labelings()
    assert labelings["regression"].outcome is not None
    assert labelings["three_class"].outcome is None
    assert "smallest class" in labelings["three_class"].note


@pytest.mark.parametrize("response", [np.arange(9.0), np.full(30, 4.0), np.array([])])
def test_small_or_flat_drugs_are_skipped_with_a_reason(response):
    assert all(
        labeling.outcome is None and labeling.note
        for labeling in ContinuousOutcome(response).derive_labelings().values()
    )


def test_a_class_for_every_sample_is_skipped():
    assert "60 classes" in create_classes(np.arange(60)).derive_labelings()["many_classes"].note
