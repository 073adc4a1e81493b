# SPDX-License-Identifier: GPL-2.0
"""tailcall_dispatch."""

import re

import pytest

from experiments import broken_build, figures, guest_results, median, outcomes
from support import records, run, test_progs

TEST = "tailcall_dispatch"
SIZES = ("02", "04", "10")
CALLS = ("tail_static", "tail_dynamic", "model_indexed", "model_hashed")
WAYS = ("merged", "bpf2bpf", "freplace", *CALLS)


def cases(ways):
    names = {f"{size}/{way}" for size in SIZES for way in ways}
    return {"01/baseline"} | names | {f"{name}/added" for name in names}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    path = tmp_path_factory.mktemp("dispatch") / "results.jsonl"
    return path, test_progs("-a", TEST, "--budget", "0.1", "--results", path).stdout


def test_each_way_is_timed_or_skipped_with_a_reason(host):
    results, _ = host
    ran = [way for way, status in outcomes(results, TEST).items() if status == "OK"]
    found = figures(results, TEST)
    assert set(found) == cases(ran)
    assert set(WAYS) - set(ran) <= {"freplace"}
    assert ("freplace" in ran) != bool(records(results, "skip", test=f"{TEST}/freplace"))
    for way in ran:
        assert (found[f"10/{way}"]["jump"] is not None) == (way in CALLS)


def test_the_table_follows_from_the_samples(host):
    results, output = host
    found = figures(results, TEST)
    number = r" +(-?[\d.]+)"
    rows = re.findall(rf"^  ((?:02|04|10)/\w+) +[a-z]*{number * 4} \[", output, re.MULTILINE)
    assert len(rows) == len(found) // 2
    above = {}
    for case, *columns in rows:
        mpps, whole, step, total = map(float, columns)
        pairs = zip(found[case]["values"], found["01/baseline"]["values"], strict=True)
        assert found[f"{case}/added"]["values"] == pytest.approx(
            [a - b for a, b in pairs], abs=1e-6
        )
        exact, added = median(found[case]), median(found[f"{case}/added"])
        expected = 1000 / exact, exact, added - above.get(case[:2], 0), added
        assert (mpps, whole, step, total) == pytest.approx(expected, abs=0.051)
        above[case[:2]] = added
    assert "model the chain call map" in output


def test_only_the_selected_ways_are_timed(tmp_path):
    test_progs("-t", f"{TEST}/bpf2bpf", "--budget", "0.1", "--results", tmp_path / "r")
    assert set(figures(tmp_path / "r", TEST)) == cases(["bpf2bpf"])


def test_a_missing_stage_or_a_map_that_does_not_steer_gives_no_figure(tmp_path):
    selection = f"{TEST}/merged,{TEST}/model_indexed"
    output = run(broken_build(), "-t", selection, "--results", tmp_path / "r", status=1).stdout
    assert "broken sequence, stage 7" in output
    assert outcomes(tmp_path / "r", TEST) == {"merged": "FAIL", "model_indexed": "FAIL"}
    assert not figures(tmp_path / "r", TEST)


def test_an_emulator_counts_the_instructions_of_every_way():
    assert outcomes(guest_results(), TEST) == dict.fromkeys(WAYS, "OK")
    found = figures(guest_results(), TEST)
    assert set(found) == cases(WAYS)
    assert {(figure["source"], figure["unit"]) for figure in found.values()} == {("insns", "insns")}
    for way in WAYS:
        two, four, ten = (median(found[f"{size}/{way}/added"]) for size in SIZES)
        assert 0 < two < four < ten
        assert ten - four == pytest.approx(3 * (four - two), rel=0.05)
