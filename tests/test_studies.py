# SPDX-License-Identifier: GPL-2.0
"""How the results page sets our figures beside the published ones."""

import shutil

import pytest

from studies import causes, claims
from studies.published import CHAIGNON
from support import ROOT, rows, tailcost
from tailcost import results
from vmtest.errors import VmtestError

KEPT = ROOT / "examples/fast-counter-results.tar.xz"


def costs(retpoline, plain, direct, unwound):
    return {
        ((5, 4), "on"): retpoline,
        ((5, 4), "off"): plain,
        ((5, 5), "on"): direct,
        ((5, 10), "on"): unwound,
    }


def test_each_claim_is_worked_out_from_its_own_figures():
    found = claims.judge(costs(20, 10, 4, 12), costs(10, 8, 5, 6))
    assert [claim.ours for claim in found] == pytest.approx([2, 0.8, 0.5])
    assert [claim.ours_at_4 for claim in found] == pytest.approx([1.25, 0.5, 0.2])
    assert [claim.form.format(claim.theirs) for claim in found] == ["2.0x", "84%", "41%"]


@pytest.mark.parametrize(
    ("ours", "agreed"),
    [
        (costs(20, 10, 4, 12), [True, True, True]),
        (costs(20, 7.9, 4, 12), [False, True, True]),
        (costs(20, 10, 7, 12), [True, False, True]),
        (costs(20, 10, 4, 12.4), [True, True, False]),
    ],
)
def test_a_claim_agrees_within_a_quarter(ours, agreed):
    assert [claim.judgement == "agrees" for claim in claims.judge(ours, ours)] == agreed


@pytest.mark.parametrize(("cost", "words"), [(18, "larger"), (4, "smaller"), (1, "other way")])
def test_a_difference_is_named(cost, words):
    ours = CHAIGNON | {((5, 10), "on"): cost}
    assert words in claims.judge(ours, ours)[2].judgement


def test_the_nearest_kernels_stand_in():
    ours = {key: cost for key, cost in CHAIGNON.items() if key[0] in {(4, 19), (5, 9), (5, 10)}}
    assert claims.stand_ins(ours) == ((4, 19), (5, 9))
    with pytest.raises(VmtestError, match="KERNELS"):
        claims.stand_ins({((5, 10), "on"): 1})


def test_each_change_to_the_hop_still_runs_to_the_last_program(tmp_path):
    changes, rings, designs = causes.measure(tmp_path, budget=0.1)
    assert [trial.name for trial in changes] == list(causes.CHANGES)
    assert len(rings) == len(causes.RINGS)
    assert len(designs) == len(causes.DESIGNS)
    assert all(trial.per_call > 0 for trial in changes + rings + designs)


@pytest.mark.parametrize("series", ["6.12", "7.3"])
def test_the_kept_results_of_the_fast_counter_still_replay(series, tmp_path):
    shutil.unpack_archive(KEPT, tmp_path)
    sides = sorted(tmp_path.glob(f"fast-counter-results/{series}-*-on.jsonl"))
    found = rows(tailcost("compare", "--csv", "--budget=0.2", *sides, status=None).stdout)
    times = {row["case"]: float(row["a"]) for row in found if row["source"] == "replay"}
    assert {"static/per_call", "typical/static/per_call_4", "calls/per_call"} <= times.keys()
    assert all(time > 0 for case, time in times.items() if "2x300" not in case)


def test_the_fast_counter_leaves_each_site_with_its_jump(tmp_path):
    def jumps(path):
        (run,) = results.read_file(path)
        return {g.title: [site.jump for site in g.sites] for g in run.graphs}

    shutil.unpack_archive(KEPT, tmp_path)
    for series in ("6.12", "7.3"):
        base, patched = (
            jumps(tmp_path / f"fast-counter-results/{series}-{side}-on.jsonl")
            for side in ("base", "patched")
        )
        assert patched == base
        assert set(patched["typical/static"]) == {"direct"}
