"""Simulated studies: samples in groups, and outcomes that the genes say nothing about."""

from itertools import groupby

import numpy as np
import pandas as pd
from helpers import assemble, create_tasks

from beatnull.data.outcomes import CategoricalOutcome, ContinuousOutcome, SurvivalOutcome
from beatnull.data.task import Task
from beatnull.inference.confounding import OutcomeAudit, encode_candidates
from beatnull.inference.screening import SharedTester, get_sample_key


def simulate_grouped_expression(rng, sizes, *, noise=0.5, n_genes=100):
    """Return profiles that scatter around their group's, and each sample's group."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    values = 8 + rng.normal(size=(len(sizes), n_genes))[groups]
    values += noise * rng.normal(size=values.shape)
    ids = [f"s{number:04}" for number in rng.permutation(len(groups))]
    return pd.DataFrame(values, ids).add_prefix("g"), groups


def simulate_triplicates(rng, n_responses, *, ids_tell, noise=0.5, jitter=0.0):
    """Return 20 lines in triplicate, and responses of noise that each line's samples share."""
    expression, groups = simulate_grouped_expression(rng, [3] * 20, noise=noise)
    if ids_tell:
        expression.index = [f"L{group}_rep{row % 3 + 1}" for row, group in enumerate(groups)]
    values = rng.normal(size=(20, n_responses))[groups]
    values += jitter * rng.normal(size=values.shape)
    return expression, pd.DataFrame(values.round(3), expression.index).add_prefix("noise")


def simulate_unequal_groups(rng, *, effect, size_follows, measured=False):
    """Return 20 groups of 2 to 40 samples, an outcome, and the table that declares the groups."""
    sizes = rng.integers(2, 41, 20)
    level = rng.normal(size=20) if measured else np.arange(20) % 2
    if size_follows:
        sizes = np.sort(sizes)[np.argsort(np.argsort(level))]
    expression, groups = simulate_grouped_expression(rng, sizes, noise=1)
    expression.iloc[:, :20] += effect * level[groups, np.newaxis]
    y = level[groups] + 0.3 * rng.normal(size=len(groups)) if measured else level[groups]
    samples = pd.DataFrame({"patient": groups}, expression.index)
    return expression, pd.DataFrame({"outcome": y}, expression.index), samples


NOISES = {
    "plain": "sensitivity",
    "censored": "sensitivity",
    "heavy-tailed": "sensitivity",
    "six unequal classes": "class",
    "lightly censored times": "survival",
    "heavily censored times": "survival",
}


def draw_plain_noise(rng, ids, kind, count):
    """Return outcomes of one of the `NOISES`. Censored times are negative."""
    shape = len(ids), count
    if kind == "six unequal classes":
        classes = np.repeat(
            list("abcdef"),
            np.diff(np.array([0, 0.07, 0.15, 0.25, 0.4, 0.6, 1]) * len(ids)).round().astype(int),
        )
        values = rng.permuted(np.tile(np.resize(classes, len(ids)), (count, 1)).T, axis=0)
    elif NOISES[kind] == "survival":
        values = censored(rng, np.zeros(shape), 4 if kind.startswith("lightly") else 0.4)
    else:
        values = rng.standard_t(2, shape) if kind == "heavy-tailed" else rng.normal(size=shape)
        values = np.minimum(values, 0) if kind == "censored" else values
    return pd.DataFrame(values, ids).add_prefix("y")


def censored(rng, log_hazards, follow_up):
    """Return tied times, negative where the follow-up ended first."""
    ends = rng.exponential(np.exp(-log_hazards)), rng.exponential(follow_up, log_hazards.shape)
    return (np.minimum(*ends).round(2) + 0.01) * np.where(ends[0] < ends[1], 1, -1)


def build_survival_table(signed_times):
    """Return columns of times and events, and the options that name them."""
    times, events = signed_times.abs(), (signed_times > 0).astype(int).add_suffix("_event")
    return times.join(events), {"time": list(times), "event": list(events)}


def draw_from_covariates(rng, metadata, unit, twist, count):
    """Return outcomes that follow age, er and grade, and nothing else."""
    age = ((metadata["age"] - metadata["age"].mean()) / metadata["age"].std()).to_numpy()[
        :, np.newaxis
    ]
    is_negative = (metadata["er"] == "negative").to_numpy()[:, np.newaxis]
    grade = metadata["grade"].fillna(metadata["grade"].mean()).to_numpy()[:, np.newaxis]
    mean, spread = 1.5 * is_negative + 0.7 * grade + 0.5 * age, 1
    if twist != "plain":
        mean, spread = mean + 0.8 * age**2, (1 + 2 * is_negative) * np.exp(0.3 * age)
    mean, shape = mean - mean.mean(), (len(metadata), count)
    if unit == "class":
        values = np.where(mean - 0.7 + spread * rng.logistic(size=shape) > 0, "yes", "no")
    elif unit == "survival":
        values = censored(rng, np.broadcast_to(0.6 * mean, shape), 2 * spread)
    else:
        values = mean + spread * rng.normal(size=shape)
    return pd.DataFrame(values, metadata.index).add_prefix("y")


CONFOUNDED_DESIGNS = (
    "4 lines in triplicate",
    "2 lines in six replicates",
    "covariate, 20% missing",
    "covariate, 40% missing",
    "batch, 10% missing",
    "numbered hospital",
    "sequencing date",
    "RNA quality",
    "plate in the ids",
    "weak batch among 20 columns",
    "cage",
    "patients in two studies",
    "noisy batch",
)


def draw_outcomes(rng, unit, means, units=None, spread=1):
    """Return outcomes around ``means`` by sample and outcome. Samples of a unit share theirs."""
    if unit == "class":
        values = np.where(means + spread * rng.normal(size=means.shape) > 0, "case", "control")
    elif unit == "survival":
        values = censored(rng, means + (spread - 1) * rng.normal(size=means.shape), 3)
    else:
        values = (means + spread * rng.normal(size=means.shape)).round(3)
    if units is not None:
        values = values[np.unique(units, return_index=True)[1]][units]
    return pd.DataFrame(values).add_prefix("y")


def simulate_confounded_study(rng, design, unit, count, n_genes=100):
    """Return expression, ``count`` null outcomes, a sample table or None, and options.

    The genes and the outcomes share only what one of the `CONFOUNDED_DESIGNS` names.
    """
    n_samples = 12 if "lines" in design else 100 if "studies" in design else 96
    X, means = rng.normal(size=(n_samples, n_genes)), np.zeros((n_samples, count))
    ids, columns, options = [f"S{row:03}" for row in range(n_samples)], {}, {}
    units, spread = None, 1
    if "lines" in design:
        units = np.arange(12) // (3 if "triplicate" in design else 6)
        X = 0.88**0.5 * X[units] + 0.12**0.5 * rng.normal(size=X.shape)
    elif "studies" in design:
        units, is_second = np.arange(100) % 70, np.arange(100) >= 50
        X = X[units] + 0.5 * rng.normal(size=X.shape)
        X += 0.7 * np.outer(is_second, rng.normal(size=n_genes))
    elif design == "noisy batch":
        spread = np.where(np.arange(n_samples) < 10, 3, 1)[:, np.newaxis]
        X *= spread
        means -= unit == "class"  # the batch then holds more of the rarer class
    elif design == "cage":
        units = np.arange(n_samples) // 4
        X += 0.4 * rng.normal(size=X.shape)[units]
        columns["box"] = [f"k{code}" for code in units]
    else:
        level_count = {"numbered hospital": 12, "sequencing date": 6}.get(design, 2)
        codes = rng.permutation(n_samples) % level_count
        levels = np.eye(level_count)[codes] - 1 / level_count
        name, values = "zq", pd.Series([f"v{code}" for code in codes])
        if design == "RNA quality":
            levels = rng.normal(size=(n_samples, 1)) * 0.7
            values = pd.Series(7 + levels[:, 0]).round(2)
        elif design == "numbered hospital":
            values = pd.Series(codes + 1)
        elif design == "sequencing date":
            values = pd.Series([f"2021-0{code + 1}-14" for code in codes])
        X += levels @ rng.normal(size=(levels.shape[1], n_genes)) * 0.7
        effects = rng.normal(size=(levels.shape[1], count))
        if level_count == 2:
            effects = np.array([[1.0], [-1.0]])[: levels.shape[1]] * np.ones(count)
        means += levels @ effects * (0.25 if "weak" in design else 1)
        if "missing" in design:
            values = values.mask(rng.random(n_samples) < int(design.split()[1][:2]) / 100)
        if design.startswith(("covariate", "numbered")):
            options["adjust"] = name
        if design == "plate in the ids":
            ids = [f"Q{code}_{row:03}" for row, code in enumerate(codes)]
        else:
            columns[name] = values.to_numpy()
        if "20 columns" in design:
            columns |= draw_irrelevant_columns(rng, n_samples)
    outcomes = draw_outcomes(rng, unit, means, units, spread).set_axis(ids)
    samples = pd.DataFrame(columns, ids) if columns else None
    return pd.DataFrame(8 + X, ids).add_prefix("g"), outcomes, samples, options


def draw_irrelevant_columns(rng, n_samples):
    """Return ten numbers and ten categories that are independent of everything."""
    numbers = {f"n{index}": rng.normal(size=n_samples).round(2) for index in range(10)}
    return numbers | {
        f"c{index}": rng.choice(list("pqrst")[: 2 + index % 4], n_samples) for index in range(10)
    }


def iter_signals_with_consequences(rng, unit, effect, count, n_samples=60, n_genes=100):
    """Yield tasks with a real signal, each with 20 irrelevant candidates and 3 consequences."""
    irrelevant = encode_columns(draw_irrelevant_columns(rng, n_samples))
    for _ in range(count):
        state = rng.normal(size=(n_samples, 1))
        X = rng.normal(size=(n_samples, n_genes))
        X[:, :20] += state
        y = draw_outcomes(rng, unit, effect * state)["y0"].to_numpy()
        if unit == "class":
            outcome = CategoricalOutcome(1.0 * (y == "case"), classes=["control", "case"])
        elif unit == "survival":
            outcome = SurvivalOutcome(np.column_stack([np.abs(y), y > 0]))
        else:
            outcome = ContinuousOutcome(y)
        driver = outcome.targets[:, 0]
        noisy = (driver - driver.mean()) / driver.std()
        noisy = noisy + rng.normal(size=(3, n_samples)) * [[0.5], [0.5], [1]]
        consequences = {
            "shrinkage": noisy[0],
            "recist": np.array(["PD", "SD", "PR"])[np.digitize(noisy[1], [-0.5, 0.5])],
            "second_line": np.where(noisy[2] > 0, "given", "withheld"),
        }
        yield Task.from_arrays("", X, outcome), irrelevant + encode_columns(consequences)


def encode_columns(columns):
    return encode_candidates(pd.DataFrame(columns), dict.fromkeys(columns, "column"))


def judge_alone(task, candidates, tester):
    """Return whether a single outcome passes before the audit, and after it."""
    row = tester.test_task(task, with_ridge=False)
    if max(row["p_value"], row.get("p_added", 0)) > 0.05:
        return False, False
    rows = OutcomeAudit(task, candidates, tester.test_hypothesis, 0).list_rows()
    return True, not any(row.get("p_added", 0) > 0.05 for row in rows)


def list_passes(expression, outcomes, unit, samples, options, permutations=199):
    """Return whether each outcome would pass alone: before the audit, and after it."""
    if unit == "survival":
        outcomes, columns = build_survival_table(outcomes)
        options = options | columns
    dataset = assemble(expression, outcomes, unit, samples=samples, **options)
    candidates = encode_candidates(dataset.samples, dataset.audit_candidates)
    passes = dict.fromkeys(dataset.outcomes, (False, False))
    for _, tasks in groupby(create_tasks(dataset), get_sample_key):
        tester = SharedTester(permutations, seed=0)
        passes |= {task.outcome.name: judge_alone(task, candidates, tester) for task in tasks}
    return np.array(list(passes.values()))
