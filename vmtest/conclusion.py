# SPDX-License-Identifier: GPL-2.0
def draw(outcomes, *a, **k):
    return max(o.status for o in outcomes)
