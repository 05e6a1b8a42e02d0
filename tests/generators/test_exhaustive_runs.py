"""`fuzz --exhaustive` and `--chains`, as a user runs them."""

import json

from support import run


def fuzz(tmp_path, *options):
    result = run("fuzz", "--json", "-j", 1, "--out", tmp_path, *options)
    return result.returncode, json.loads(result.stdout)


def test_a_whole_clean_run_ends_with_the_sentence_to_quote(tmp_path):
    code, summary = fuzz(tmp_path, "--exhaustive", 2)
    assert (code, summary["modules"]) == (0, 156)
    assert summary["conclusion"].startswith(
        "No module of up to 2 instructions fails: all 156 in the vocabulary were checked. Edits, "
    )


def test_a_part_of_the_modules_proves_nothing(tmp_path):
    options = "--exhaustive", 2, "--property", "sharing"
    parts = [
        fuzz(tmp_path, *options, *part)[1]
        for part in (("--shard", "1/2"), ("--shard", "2/2"), ("--examples", 9))
    ]
    assert parts[0]["modules"] + parts[1]["modules"] == 156
    assert all(part["conclusion"].endswith("proves nothing about the others.") for part in parts)


def test_a_small_bug_is_certain_to_be_found(tmp_path):
    code, summary = fuzz(
        tmp_path, "--exhaustive", 2, "--analysis", "fault:reverse-shares-operand", "--against", "none"
    )
    assert code == 1 and summary["findings"][0]["instructions"] == 2
    assert summary["conclusion"].endswith("of those fail.")


def test_chains_can_be_written_out(tmp_path):
    assert run("generate", "--chains", 1, "--examples", 5, "--out", tmp_path).returncode == 0
    assert len({path.read_text() for path in tmp_path.iterdir()}) == 5


def test_sources_that_contradict_each_other_or_never_end_are_refused():
    for options in (("--exhaustive", 3, "--realistic"), ("--exhaustive", 50)):
        result = run("fuzz", *options)
        assert result.returncode == 2 and "--exhaustive" in result.stderr
