# SPDX-License-Identifier: GPL-2.0
"""How the results page sets our figures beside the published ones."""

import pytest

from studies import claims
from studies.published import CHAIGNON
from vmtest.errors import VmtestError


def test_the_published_figures_give_the_published_claims():
    found = claims.judge(CHAIGNON, CHAIGNON)
    assert [claim.form.format(claim.theirs) for claim in found] == ["2.0x", "84%", "41%"]
    assert {claim.judgement for claim in found} == {"agrees"}


@pytest.mark.parametrize(("cost", "words"), [(18, "larger"), (4, "smaller"), (1, "other way")])
def test_a_difference_is_named(cost, words):
    ours = CHAIGNON | {((5, 10), "on"): cost}
    assert words in claims.judge(ours, ours)[2].judgement


def test_the_nearest_kernels_stand_in():
    ours = {key: cost for key, cost in CHAIGNON.items() if key[0] in {(4, 19), (5, 9), (5, 10)}}
    assert claims.stand_ins(ours) == ((4, 19), (5, 9))
    with pytest.raises(VmtestError, match="KERNELS"):
        claims.stand_ins({((5, 10), "on"): 1})
