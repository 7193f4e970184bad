"""The plotted values, against scikit-learn, statsmodels, SciPy and values derived by hand."""

import html
import io
import json
from string import ascii_letters

import matplotlib
import numpy as np
import pandas as pd
import plotly.graph_objects
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import CensoredData, ecdf
from sklearn.metrics import confusion_matrix, roc_auc_score, roc_curve
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from beatnull.data.outcomes import CategoricalOutcome, SurvivalOutcome
from beatnull.datasets.figures import ArchiveDataset
from beatnull.reporting import forecast_figures, outcome_figures, study_figures
from beatnull.reporting.export import render_figure


def make_predictions(outcome, predicted, **columns):
    table = {"repeat": 1, "fold": 0, "predicted": np.ravel(predicted)}
    return pd.DataFrame(outcome.to_columns() | table | columns)


def make_classes(names, sample_count=200):
    rng = np.random.default_rng(0)
    codes = np.arange(sample_count) % len(names)
    scores = np.exp(rng.normal(size=(sample_count, len(names))) + np.eye(len(names))[codes])
    probabilities = scores / scores.sum(axis=1, keepdims=True)
    outcome = CategoricalOutcome(codes.astype(float), classes=list(names))
    return codes, probabilities, make_predictions(outcome, probabilities)


def make_survival():
    """Return 90 samples with tied times, in increasing order of risk."""
    rng, risk = np.random.default_rng(0), np.linspace(-1, 1, 90)
    time, event = np.ceil(rng.exponential(5 * np.exp(-risk))), rng.random(90) < 0.7
    outcome = SurvivalOutcome(np.column_stack([time, event]))
    return time, event, make_predictions(outcome, risk, horizon=3.0, surviving=(1 - risk) / 2)


def make_p_values(name="cisplatin"):
    keys = {"panel": "nci60", "model": "svm", "labeling": "binary"}
    p_values = pd.DataFrame(
        keys | {"drug": list("aaaaab"), "p_value": [0.9, 0.5, 0.4, 0.2, 0.1, 0.01]}
    )
    verdicts = pd.DataFrame({"panel": "nci60", "drug": ["a", "b"], "name": [name, "tamoxifen"]})
    return {"p_values": p_values, "verdicts": verdicts}


def get_line(chart, label):
    (line,) = (line for line in chart.figure.axes[0].lines if line.get_label() == label)
    return line.get_xydata().T


def get_tick_labels(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


@pytest.mark.parametrize(("names", "index"), [("ab", 1), ("cba", 0), ("cba", 2)])
def test_draw_roc_curves_matches_scikit_learn(names, index):
    codes, probabilities, predictions = make_classes(names)
    x, y = get_line(outcome_figures.draw_roc_curves(predictions, "class"), names[index])
    false_rates, true_rates, _ = roc_curve(codes == index, probabilities[:, index])
    expected = [true_rates[false_rates <= rate + 1e-12].max() for rate in x[1:]]
    assert_allclose(y[1:], expected, atol=6e-4)


def test_draw_roc_curves_has_the_mean_area_of_the_folds():
    codes, probabilities, predictions = make_classes("ab")
    predictions["fold"] = np.arange(400) // 200
    predictions["predicted"] += predictions["fold"]  # the folds' scores are not comparable
    x, y = get_line(outcome_figures.draw_roc_curves(predictions, "class"), "b")
    areas = map(roc_auc_score, np.split(codes, 2), np.split(probabilities[:, 1], 2), strict=True)
    assert np.trapezoid(y, x) == pytest.approx(np.mean(list(areas)), abs=0.006)


def test_draw_roc_curves_puts_tied_scores_on_the_diagonal():
    predictions = make_classes("ab")[2].assign(predicted=0.5)
    assert_allclose(*get_line(outcome_figures.draw_roc_curves(predictions, "class"), "b"))


def test_class_figures_accept_a_cohort_that_lacks_a_class():
    predictions = make_classes("abc", 30)[2]
    predictions = predictions[np.repeat(np.arange(30) % 3 < 2, 3)]
    with pytest.warns(UserWarning, match="No positive samples"):
        chart = outcome_figures.draw_roc_curves(predictions, "class")
    assert np.isnan(get_line(chart, "c")[1, 1:]).all()
    assert outcome_figures.draw_confusion_matrix(predictions, "class").values["count"].sum() == 20


def test_draw_confusion_matrix_matches_scikit_learn():
    codes, probabilities, predictions = make_classes("cab")
    (axes,) = outcome_figures.draw_confusion_matrix(predictions, "class").figure.axes
    expected = confusion_matrix(codes, probabilities.argmax(axis=1))
    assert_array_equal(axes.collections[0].get_array(), expected)
    assert {text.get_position()[::-1]: int(text.get_text()) for text in axes.texts} == dict(
        np.ndenumerate(expected)
    )
    assert (axes.get_ylabel(), get_tick_labels(axes.yaxis)) == ("true class", list("cab"))


def test_draw_class_calibration_plots_the_frequency_in_each_bin():
    outcome = CategoricalOutcome(np.array([0.0, 0, 0, 1, 1, 1]), classes=["a", "b"])
    probability = np.array([0.05, 0.1, 0.1, 0.15, 0.85, 0.95])
    predictions = make_predictions(outcome, np.column_stack([1 - probability, probability]))
    (axes,) = outcome_figures.draw_class_calibration(predictions, "class").figure.axes
    assert_allclose(axes.lines[-1].get_xydata(), [[0.1, 0.25], [0.9, 1]])


@pytest.mark.parametrize(("name", "start"), [("low risk", 0), ("high risk", 60)])
def test_draw_kaplan_meier_matches_statsmodels(name, start):
    time, event, predictions = make_survival()
    rows = slice(start, start + 30)
    expected = SurvfuncRight(time[rows], event[rows])
    chart = outcome_figures.draw_kaplan_meier(predictions, "survival")
    x, y = get_line(chart, name)
    assert_allclose(x, [0, *expected.surv_times, time[rows].max()])
    assert_allclose(y[:-1], [1, *expected.surv_prob])
    (axes,) = chart.figure.axes
    counts = np.reshape([int(text.get_text()) for text in axes.texts[1:]], (3, -1))
    assert list(counts[start // 30]) == [(time[rows] >= tick).sum() for tick in axes.get_xticks()]


def test_draw_kaplan_meier_marks_censoring_and_gives_the_hazard_ratio_of_statsmodels():
    time, event, predictions = make_survival()
    (axes,) = outcome_figures.draw_kaplan_meier(predictions, "survival").figure.axes
    marks = next(line for line in axes.lines if line.get_marker() == "|")
    assert_array_equal(marks.get_xdata(), np.unique(time[:30][~event[:30]]))
    rows = np.r_[:30, 60:90]
    fit = PHReg(time[rows], 1.0 * (rows >= 60), event[rows]).fit()
    assert f"high to low: {np.exp(fit.params[0]):.3g} " in axes.get_xlabel()


def test_draw_roc_curves_gives_each_of_twenty_classes_its_own_style():
    (axes,) = outcome_figures.draw_roc_curves(make_classes(ascii_letters[:20])[2], "").figure.axes
    styles = {(line.get_color(), str(line._unscaled_dash_pattern)) for line in axes.lines[1:]}
    assert len(styles) == 20


def test_draw_kaplan_meier_is_flat_for_a_group_without_events():
    time, event, _ = make_survival()
    outcome = SurvivalOutcome(np.column_stack([time, event & (np.arange(90) >= 30)]))
    chart = outcome_figures.draw_kaplan_meier(make_predictions(outcome, range(90)), "survival")
    assert_allclose(get_line(chart, "low risk"), [[0, time[:30].max()], [1, 1]])


def test_draw_survival_calibration_matches_scipy():
    time, event, predictions = make_survival()
    groups = map(CensoredData.right_censored, np.split(time, 3), np.split(~event, 3), strict=True)
    (axes,) = outcome_figures.draw_survival_calibration(predictions, "survival").figure.axes
    assert_allclose(axes.lines[-1].get_ydata(), [ecdf(group).sf.evaluate(3) for group in groups])
    assert_allclose(axes.lines[-1].get_xdata(), np.array([74.5, 44.5, 14.5]) / 89)


def test_draw_predictions_plots_the_first_repeat():
    predictions = pd.DataFrame({"repeat": [1, 1, 2], "observed": [5, 7, 5], "predicted": [6, 8, 9]})
    (axes,) = outcome_figures.draw_predictions(predictions, "pic50").figure.axes
    assert_allclose(axes.lines[-1].get_xydata(), [[5, 6], [7, 8]])


def test_draw_p_values_by_drug_plots_the_quartiles_beside_the_name():
    chart = study_figures.draw_p_values_by_drug(**make_p_values())
    (axes,) = chart.figure.axes
    assert get_tick_labels(axes.yaxis) == ["tamoxifen", "cisplatin"]
    assert_allclose(get_line(chart, "nci60"), [[0.4, 0.01], [1, 0]])
    ranges, quartiles = (collection.get_segments()[0] for collection in axes.collections)
    assert_allclose([ranges, quartiles], [[[0.1, 1], [0.9, 1]], [[0.2, 1], [0.5, 1]]])


def test_draw_forecast_errors_orders_the_sample_sizes():
    index = pd.MultiIndex.from_product([[200, 50], ["rf", "svm", "lda", "knn"]])
    forecast = index.to_frame(index=False, name=["n_samples", "classifier"])
    chart = forecast_figures.draw_forecast_errors(
        forecast.assign(dataset="colon", error=np.arange(8) / 20, low=0.0, high=0.5)
    )
    assert get_tick_labels(chart.figure.axes[0].xaxis) == ["50", "200"]
    assert_allclose(get_line(chart, "SVM")[1], [0.25, 0.05])


@pytest.mark.parametrize("name", ["<a href='x'>y</a> &amp;", r"$\frac{$", "=1+1", "_x"])
def test_render_figure_keeps_a_name_as_text(name):
    figure, files = render_figure("f", study_figures.draw_p_values_by_drug, make_p_values(name))
    escaped = html.escape(name, quote=False)
    assert escaped in files["f.svg"].decode()
    assert figure["layout"]["yaxis"]["ticktext"][1].strip() == escaped
    cell = pd.read_csv(io.BytesIO(files["f.csv"]))["name"][0]
    assert cell.endswith(name)
    assert not cell.startswith("=")


def test_render_figure_returns_valid_plotly_json_with_the_plotted_values():
    figure, _ = render_figure("f", study_figures.draw_p_values_by_drug, make_p_values())
    traces = plotly.graph_objects.Figure(json.loads(json.dumps(figure, allow_nan=False))).data
    assert [trace.x for trace in traces if trace.showlegend] == [(0.4, 0.01)]
    assert "#000" not in json.dumps(figure)


def test_render_figure_is_identical_on_a_rerun_under_other_rcparams():
    expected = render_figure("f", study_figures.draw_p_values_by_drug, make_p_values())
    with matplotlib.rc_context({"axes.facecolor": "black"}):
        assert render_figure("f", study_figures.draw_p_values_by_drug, make_p_values()) == expected


@pytest.mark.parametrize(
    "draw", [study_figures.draw_p_values_by_drug, study_figures.draw_p_values_by_panel]
)
def test_render_figure_writes_no_files_without_values(draw):
    datasets = make_p_values()
    figure, files = render_figure("f", draw, datasets | {"p_values": datasets["p_values"][:0]})
    assert (files, figure["layout"]["annotations"][0]["text"]) == (
        {},
        "No outcome could be tested.",
    )


def test_archive_dataset_round_trips(tmp_path):
    dataset = ArchiveDataset(filepath=str(tmp_path / "new" / "figures.zip"))
    dataset.save({"é.png": b"\x89PNG"})
    assert dataset.load() == {"é.png": b"\x89PNG"}


def test_render_figure_names_the_bars_of_each_classifier():
    scores = pd.DataFrame(
        {
            "source": np.repeat(["S1", "S2"], 8),
            "validation": "holdout",
            "characteristics": "paper",
            "regressor": (["lm"] * 4 + ["rf"] * 4) * 2,
            "classifier": ["svm", "rf", "lda", "knn"] * 4,
            "squared_correlation": np.arange(16) / 16,
        }
    )
    draw = forecast_figures.draw_simulated_regressors
    figure, _ = render_figure("f", draw, {"regressor_scores": scores})
    bars = [(trace["y"], trace["showlegend"]) for trace in figure["data"] if trace["name"] == "RF"]
    assert bars == [([1 / 16, 9 / 16], True), ([5 / 16, 13 / 16], False)]
    titles = [annotation["text"] for annotation in figure["layout"]["annotations"]]
    assert titles == ["linear model", "random forest"]
