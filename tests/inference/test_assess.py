import sqlite3

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, SMALL, TINY, assess_until, compute_chance_limit, simulate_study
from pandas.testing import assert_frame_equal

import beatnull
from beatnull.evaluation import runner
from beatnull.evaluation.runs import CrossValidationRun
from beatnull.inference import duration


@pytest.fixture(scope="module")
def study():
    return beatnull.assess(*simulate_study(), unit="pic50", params=SMALL)


@pytest.fixture(scope="module")
def nci60():
    expression = pd.read_csv(ROOT / "data/01_raw/nci60/expression.csv.gz", index_col=0)
    return expression[expression.var().nlargest(100).index]


def assert_same_results(first, second):
    for name in ("verdicts", "p_values", "scores"):
        assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def test_planted_signal_is_found_by_all_17_pairs_and_noise_is_not(study):
    assert dict(zip(study.verdicts["drug"], study.verdicts["verdict"], strict=True)) == {
        "planted": "predictable",
        "noise": "not_shown",
    }
    planted = study.p_values.query("drug == 'planted'")
    assert len(planted) == 17
    assert planted["p_value"].max() <= 0.1


def test_only_a_drug_at_chance_stops_early(study):
    assert study.verdicts["n_permutations"][0] == 39
    assert study.verdicts["n_permutations"][1] < 39


def test_results_do_not_depend_on_n_jobs_or_the_order_of_rows_and_genes(study):
    expression, responses = simulate_study()
    expression = expression.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    other = beatnull.assess(expression, responses[::-1], unit="pic50", params=SMALL | {"n_jobs": 2})
    assert_same_results(study, other)


def test_results_depend_on_the_seed(study):
    other = beatnull.assess(*simulate_study(), unit="pic50", params=SMALL | {"seed": 1})
    assert not other.scores.equals(study.scores)


def test_a_pair_scores_the_same_whatever_else_runs(study):
    params = SMALL | {"modeling.models": "two_stage_forest/binary"}
    alone = beatnull.assess(*simulate_study(), unit="pic50", drugs=["noise"], params=params).scores
    assert len(alone.merge(study.scores)) == len(alone) > 0


def test_noise_against_real_expression_is_not_called_predictable(nci60):
    noise = np.random.default_rng(0).normal(size=(len(nci60), 40))
    noise[:, ::2] = np.minimum(noise[:, ::2], 0)  # half the values at a dose limit
    responses = pd.DataFrame(noise, nci60.index).add_prefix("noise")
    params = SMALL | {"null_model.stop_after": 3, "modeling.repeats": 1}
    found = assess_until(
        ["verdicts", "p_values"], nci60, responses, unit="sensitivity", params=params
    )
    assert (found.verdicts["p_value"] <= 0.05).sum() <= compute_chance_limit(40)
    assert "predictable" not in set(found.verdicts["verdict"])
    by_pair = (found.p_values["p_value"] <= 0.05).groupby(
        [found.p_values["model"], found.p_values["labeling"]]
    )
    assert by_pair.sum().max() <= compute_chance_limit(40)


def test_moderate_signal_in_real_expression_is_found(nci60):
    rng = np.random.default_rng(0)
    signal = (nci60 - nci60.mean()) @ rng.normal(size=(nci60.shape[1], 10))
    responses = signal / signal.std() + rng.normal(size=signal.shape)
    found = assess_until(
        ["verdicts"], nci60, responses.add_prefix("drug"), unit="sensitivity", params=TINY
    )
    assert (found.verdicts["p_value"] <= 0.05).sum() >= 8


def test_gaps_and_unusable_drugs_do_not_stop_the_rest():
    expression, responses = simulate_study()
    expression = expression.mask(np.random.default_rng(0).random(expression.shape) < 0.05)
    responses = responses.assign(flat=4.0)
    responses.iloc[:3, 0] = np.nan
    verdicts = beatnull.assess(expression, responses, unit="pic50", params=TINY).verdicts
    assert list(verdicts["verdict"]) == ["predictable", "not_shown", "skipped"]
    assert list(verdicts["n"]) == [27, 30, 30]
    assert "30 of the 30 values are the same" in verdicts["note"][2]


def test_a_study_of_only_unusable_drugs_says_so():
    expression, responses = simulate_study()
    verdicts = beatnull.assess(expression, responses * 0 + 4, unit="pic50", params=TINY).verdicts
    assert set(verdicts["verdict"]) == {"skipped"}


class TestCache:
    @pytest.fixture
    def run(self, tmp_path, monkeypatch):
        computed, original = [], CrossValidationRun.predict

        def record_call(self, span, pairs):
            if span != range(1):  # which only times the models
                computed.extend(
                    (self.task.outcome.name, spec.name, self.scheme, self.index) for spec in pairs
                )
            return original(self, span, pairs)

        def run_study(params=(), data=None):
            computed.clear()
            study = beatnull.assess(
                *(data or simulate_study()),
                unit="pic50",
                params=TINY | dict(params),
                cache=tmp_path / "cache",
            )
            return study, set(computed)

        monkeypatch.setattr(CrossValidationRun, "predict", record_call)
        return run_study

    def test_a_rerun_computes_nothing(self, run):
        (first, _), (second, computed) = run(), run()
        assert not computed
        assert_same_results(first, second)

    @pytest.mark.parametrize(
        "more",
        [
            {"ingestion.drugs": []},
            {"null_model.permutations": 49},
            {"modeling.models": [*TINY["modeling.models"], "pca_svm"]},
        ],
    )
    def test_adding_to_a_study_computes_only_what_is_new(self, run, more):
        _, before = run({"ingestion.drugs": ["planted"]})
        _, after = run({"ingestion.drugs": ["planted"]} | more)
        assert after
        assert not before & after

    def test_a_changed_value_or_setting_is_computed_anew(self, run):
        _, before = run({"null_model.stop_after": 0})
        expression, responses = simulate_study()
        expression.iloc[3, 3] += 0.001
        assert run({"null_model.stop_after": 0}, (expression, responses))[1] == before
        assert run({"null_model.stop_after": 0, "modeling.trees": 16})[1] == before

    def test_a_large_panel_resumes_inside_a_cross_validation(self, run, monkeypatch):
        expected = beatnull.assess(*simulate_study(), unit="pic50", params=TINY)
        units, predict = [], CrossValidationRun.predict

        def raise_in_third_fold(self, span, pairs):
            if self.scheme == "real" and self.config.n_folds == 3:
                units.append((self.task.outcome.name, self.index, *span))
                if len(units) == 3:
                    raise KeyboardInterrupt
            return predict(self, span, pairs)

        monkeypatch.setattr(runner, "_MAX_UNIT_COST", 1)
        monkeypatch.setattr(duration, "_measure_seconds_per_sample", lambda *_: {"panel": 0.0})
        monkeypatch.setattr(CrossValidationRun, "predict", raise_in_third_fold)
        with pytest.raises(KeyboardInterrupt):
            run()
        assert_same_results(run()[0], expected)
        assert units[:4] == [("planted", 0, fold) for fold in (0, 1, 2, 2)]

    def test_a_long_study_is_announced_and_a_finished_one_is_not(self, run, monkeypatch, capsys):
        monkeypatch.setattr(duration, "_measure_fold", lambda *_: 10.0)
        run()  # two drugs by three folds by 4.5 cross-validations and 20 to 39 shuffles
        assert "about 24 min, or up to 44 min" in capsys.readouterr().err
        run()
        assert "will take" not in capsys.readouterr().err

    def test_a_damaged_entry_is_recomputed(self, run, tmp_path):
        first, _ = run()
        with sqlite3.connect(tmp_path / "cache") as database:
            database.execute(
                "UPDATE results SET value = replace(value, '0.', '1.') WHERE rowid = "
                "(SELECT min(rowid) FROM results WHERE CAST(value AS TEXT) LIKE '%predicted%')"
            )
        second, computed = run()
        assert len({item[2:] for item in computed}) == 1
        assert_same_results(first, second)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"modelling.folds": 5}, "modelling does not exist"),
        ({"modeling.fold": 5}, "Choose among models, extra_models, folds"),
        ({"modeling.folds": 1}, "modeling.folds = 1"),
        ({"modeling.models": "xgboost"}, "'xgboost' is not a model"),
        ({"ingestion.drugs": "aspirin"}, "no drug or outcome 'aspirin'"),
    ],
)
def test_a_wrong_parameter_is_named(params, message):
    with pytest.raises(beatnull.InputError, match=message):
        beatnull.assess(*simulate_study(), unit="pic50", params=params)
