"""One study, written in many ways."""

import numpy as np
import pandas as pd
import pytest
from designs import simulate_grouped_expression

import beatnull

PARAMS = {"ingestion.controls": False, "n_jobs": 1, "screening.permutations": 199}
SPELLINGS = [
    str,
    str.lower,
    lambda entry: entry.replace("-", "."),
    lambda entry: entry.replace("-", "_"),
]


def make_study():
    """Return 24 mice in duplicate from three organs, of which only `planted` follows the genes."""
    rng = np.random.default_rng(0)
    expression, mice = simulate_grouped_expression(rng, [2] * 24, noise=0.8, n_genes=80)
    state = rng.normal(size=24)[mice]
    expression += 1.5 * np.outer(state, rng.normal(size=80))
    expression.index = [f"QX-{name[2:]}" for name in expression.index]
    shared = {"planted": state, "noise": rng.normal(size=24)[mice]}
    responses = 6 + pd.DataFrame(shared, expression.index) + rng.normal(0, 0.1, (48, 2))
    organs = np.array(["lung", "liver", "skin"])[mice % 3]
    samples = pd.DataFrame({"tissue": organs, "group": mice + 500}, expression.index)
    return expression.round(3), responses.round(3), samples


STUDY = make_study()


def compute_verdicts(*files, samples):
    table = beatnull.screen(*files, samples=samples, unit="pic50", params=PARAMS)
    columns = ["n", "verdict", "p_value", "p_within_tissue", "r2"]
    return table.set_index("drug")[columns].sort_index()


def write_table(rng, path, table, *, may_turn):
    """Save a table whose index has the ids, with random names, order and further columns."""

    def generate_word():
        return "".join(rng.choice(list("bcdfgkpqvwxz"), 6))

    table = table.rename(index=SPELLINGS[rng.integers(len(SPELLINGS))]).sample(
        frac=1, random_state=rng
    )
    separator = rng.choice([",", "\t", ";"])
    if may_turn and rng.random() < 0.4:
        turned = table.T.rename_axis(rng.choice(["", "sample", generate_word()]))
        if rng.random() < 0.5:
            turned.insert(
                0, generate_word(), [f"{generate_word()} {generate_word()}" for _ in turned.index]
            )
        turned.to_csv(path, sep=separator)
        return path
    ids = table.index.unique()
    extras = [
        {name: generate_word() for name in ids},  # another id
        dict.fromkeys(ids, generate_word()),
        {name: rng.choice(["north", "south"]) for name in ids},
    ]
    table = table.iloc[:, rng.permutation(table.shape[1])]
    table = table.rename(
        columns={name: generate_word() for name in ("tissue", "group", "drug", "value")}
    )
    columns = [table.index, *(table.index.map(entry) for entry in extras if rng.random() < 0.5)]
    for cells in columns:
        table.insert(int(rng.integers(min(4, table.shape[1] + 1))), generate_word(), list(cells))
    table.reset_index(drop=True).to_csv(path, sep=separator, index=rng.random() < 0.4)
    return path


@pytest.fixture(scope="module")
def expected():
    table = compute_verdicts(*STUDY[:2], samples=STUDY[2])
    assert list(table["verdict"]) == ["not_shown", "predictable"]
    return table


@pytest.mark.parametrize("seed", range(80))
def test_screen_gives_equal_verdicts_for_every_layout(expected, tmp_path, seed):
    rng, (expression, responses, samples) = np.random.default_rng(seed), STUDY
    is_long = rng.random() < 0.5
    if is_long:
        responses = responses.melt(var_name="drug", ignore_index=False)
    found = compute_verdicts(
        write_table(rng, tmp_path / "a.txt", expression, may_turn=True),
        write_table(rng, tmp_path / "b.txt", responses, may_turn=not is_long),
        samples=write_table(rng, tmp_path / "c.txt", samples, may_turn=False),
    )
    pd.testing.assert_frame_equal(found, expected)


def test_screen_requires_id_option_if_two_pairings_exist():
    expression, responses, _ = STUDY
    numbers = np.arange(48) + 1
    expression = expression.set_axis(pd.Index(numbers, name="animal"))
    responses = pd.DataFrame({"tag": numbers, "cage": numbers[::-1]}).join(
        responses.reset_index(drop=True)
    )
    with pytest.raises(
        beatnull.InputError, match=r"'tag', or otherwise .* 'cage'. Say which with --id"
    ):
        beatnull.screen(expression, responses, unit="pic50")
    found = beatnull.screen(
        expression, responses, unit="pic50", id="tag", drugs="planted", params=PARAMS
    )
    assert list(found["verdict"]) == ["predictable"]
