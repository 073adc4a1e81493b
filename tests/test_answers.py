# SPDX-License-Identifier: GPL-2.0
"""A survey and a comparison start with the answer, and fit a screen."""

import re
from types import SimpleNamespace

import pytest

from captures import with_code
from support import DATA, records, rows, tailcost, vmtest, write_records
from tailcost import names, results, summary
from tailcost.compare import changes, tables
from tailcost.results import subject
from tailcost.results.case import COST_TEST

NEW = DATA / "format-1/6.12.jsonl"


def words(text):
    return " ".join(text.split())


def test_a_survey_gives_each_kernels_short_and_long_chains(matrix):
    assert len((matrix.stdout + matrix.stderr).splitlines()) <= 70
    assert "in a chain of 4" in words(matrix.stdout.strip().partition("\n\n")[0])
    for mode, heading in (("on", "with retpolines"), ("off", "without retpolines")):
        below = matrix.stdout.partition(f"\n{heading}\n")[2].splitlines()[:4]
        assert [line.split()[0] for line in below] == ["5.10", "6.1", "6.12", "7.3"]
        found = rows(tailcost("show", "--csv", matrix.file("6.12", mode)).stdout)
        times = {row["case"]: float(row["value"]) for row in found if row["source"] == "replay"}
        cases = [f"{k}/{m}" for k in ("static", "dynamic") for m in ("per_call_4", "per_call")]
        printed = map(float, re.findall(r"([\d.]+) [±\[]", below[2]))
        assert list(printed) == pytest.approx([times[case] for case in cases], abs=0.0051)
    assert "[8/8]" in matrix.stderr


def test_the_log_has_the_diffs_and_the_full_table(matrix):
    details = (matrix.results / "details.log").read_text()
    diffs, _, table = details.partition("The cost of one tail call")
    assert re.search(r"\+ +cmp qword \[rax\], 0x21 +counter", diffs)
    assert len(re.findall(r"(?:static|dynamic) +\w+ +\d+ +[\d.]+ [±\[]", table)) == 16
    assert "cmp qword" not in matrix.stdout


def test_two_kernels_fit_a_screen_and_name_commands_that_work(tmp_path):
    done = vmtest("-k", "v6.1", "-k", "v6.12", "--accel=tcg", "-o", tmp_path)
    assert len((done.stdout + done.stderr).splitlines()) <= 50
    assert re.match(r"6.12 is (slower|faster|as fast) \w+ 6.1 in \d+ of", words(done.stdout))
    commands = re.findall(r"(?m)^(?:Every figure|The code): \./tailcost (.*)", done.stdout)
    shown, code = (tailcost(*command.split()).stdout for command in commands)
    assert "typical/dynamic/per_call_4" in shown
    assert "cmp qword" in code


@pytest.mark.parametrize("kernels", [["-kv6.12"], ["-kv6.1", "-kv6.12"]])
def test_with_the_details_a_remark_is_still_made_once(tmp_path, kernels):
    blinded = "--append=sysctl.net.core.bpf_jit_harden=2"
    command = ("./test_progs", "-a", "tailcall_cost/static*")
    done = vmtest(*kernels, blinded, "--accel=tcg", "-v", "-o", tmp_path, "--", *command)
    assert words(done.stdout).count("bpf_jit_harden=2 hides the prog array's address") == 1


def test_a_comparison_fits_a_screen_and_its_sentence_agrees_with_its_rows(matrix):
    sides = matrix.file("5.10", "on"), matrix.file("7.3", "on")
    lines = tailcost("compare", "--budget=0.3", *sides, status=None).stdout.splitlines()
    assert len(lines) <= 40
    in_full = tailcost("compare", "--budget=0.3", "-v", *sides, status=None).stdout
    answer, _, every_row = in_full.partition("tailcall_cost (tc): ")
    for verdict, said in re.findall(r"(slower|faster)(?: than 5.10)? in (\d+)", words(answer)):
        assert len(re.findall(rf"\] +{verdict}", every_row)) == int(said)


def test_the_first_sentence_names_a_slowdown(tmp_path):
    slow = with_code(tmp_path / "slow", "f390" * 7)
    output = words(tailcost("compare", "--budget=0.5", NEW, slow, status=1).stdout)
    assert output.startswith("B is slower than A in ")
    assert re.search(r"constant key costs [\d.]+ times as much in a chain of 4", output)


def test_no_footer_explains_a_column_that_is_not_there(host):
    assert "insns" not in tailcost("show", "--summary", host.results).stdout
    assert "ounts" not in tailcost("compare", "--budget=0.1", NEW, NEW, status=None).stdout


def test_a_remark_on_one_graph_is_printed_only_with_its_figures(matrix, tmp_path, capsys):
    *found, end = records(matrix.file("6.12", "on"))
    note = {"type": "note", "test": "replay", "text": "2x300: planted."}
    subjects = subject.group(results.read([write_records(tmp_path / "r", [*found, note, end])]))
    for only_test, times in ((COST_TEST, 0), ("", 1)):
        summary.print_remarks(subjects, only_test)
        assert capsys.readouterr().out.count("planted") == times
    comparison = changes.compare(*subjects, *subjects, [], changes.Rules())
    comparison.remarks = ["A: 2x300: planted."]
    bare = [change for change in comparison.changes if change.row.test == COST_TEST]
    assert not tables.remarks(comparison, bare, None)
    assert tables.remarks(comparison, comparison.changes, None) == comparison.remarks


class Named(SimpleNamespace):
    __hash__ = object.__hash__


@pytest.mark.parametrize(
    ("releases", "short"),
    [
        (["6.1.0-50-cloud-amd64", "6.12.117+deb13-cloud-amd64"], ["6.1", "6.12"]),
        (["6.12.1-a", "6.12.9-b", "7.0.0-rc2+"], ["6.12.1", "6.12.9", "7.0.0-rc2"]),
        (["6.1.0-49-amd64", "6.1.0-50-amd64"], ["6.1.0-49-amd64", "6.1.0-50-amd64"]),
        (["hop-6.12.s", "6.12.s", "my-hop.s"], ["hop-6.12.s", "6.12", "my-hop.s"]),
    ],
)
def test_a_name_is_short_only_where_that_is_clear(releases, short):
    subjects = [Named(name=each, facts=SimpleNamespace(kernel=each)) for each in releases]
    assert list(names.of_kernels(subjects).values()) == short
