"""Unusual paths."""

import sys

from helpers import runs, tables


def test_any_legal_path_serves_for_inputs_and_results(shell, files, tmp_path):
    odd_name = "run [1] r{1} {name} a=b #c 5%20 it's ${x} ~é"
    if sys.platform != "win32":
        odd_name += ' ?q *"::\\'
    (directory := tmp_path / odd_name).mkdir()
    copies = [directory / f"{odd_name}{number}.csv" for number in (1, 2)]
    for file, copy in zip(files, copies, strict=True):
        copy.write_bytes(file.read_bytes())
    shell(*shell.assess(copies, directory / odd_name))
    assert len(tables(directory / odd_name)) > 10
    client, logged = runs(directory / odd_name)
    assert "report.html" in [item.path for item in client.list_artifacts(logged[0].info.run_id)]
    shell("kedro", "run", "--env=assess", "--pipeline=assess", cwd=directory / odd_name)
    assert [item.name for item in tmp_path.iterdir()] == [odd_name]
