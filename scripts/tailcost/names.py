# SPDX-License-Identifier: GPL-2.0
"""Short names for kernels and plain words for cases, for the answer that a command starts with."""

import re
from collections.abc import Sequence

from tailcost.results.case import PER_CALL, PER_CALL_4, Case
from tailcost.results.subject import Subject

KEY_WORDS = {"static": "constant key", "dynamic": "variable key"}
CHAIN_LENGTHS = {PER_CALL_4: 4, PER_CALL: 33}
MODE_LABEL = re.compile(r" \(retpoline \w+\)|, retpoline \w+")

# From the shortest to the longest: 6.12, then 6.12.117, then the whole release.
RELEASE_FORMS = (r"\d+\.\d+(?![\d_a-z])", r"\d+\.\d+\.\d+(-rc\d+)?", r".+")


def _cut(release: str, form: str) -> str:
    found = re.match(form, release)
    return found[0] if found else release


def of_kernels(subjects: Sequence[Subject]) -> dict[Subject, str]:
    """Name each subject with as little of its release as tells the releases apart."""
    releases = {subject.facts.kernel for subject in subjects}
    form = next(
        form
        for form in RELEASE_FORMS
        if len({_cut(release, form) for release in releases}) == len(releases)
    )
    return {
        subject: subject.name.replace(subject.facts.kernel, _cut(subject.facts.kernel, form), 1)
        for subject in subjects
    }


def without_mode(names: dict[Subject, str]) -> dict[Subject, str]:
    """Drop the retpoline mode from names under a heading that gives it, unless two then agree."""
    shorter = {subject: MODE_LABEL.sub("", name) for subject, name in names.items()}
    return shorter if len(set(shorter.values())) == len(shorter) else names


def of_some(some: Sequence[Subject], subjects: Sequence[Subject]) -> str:
    """List some of the subjects. A kernel that is among them in all its modes is named once."""
    if len(some) == len(subjects) > 1:
        return "All kernels"
    short = of_kernels(subjects)
    kernels = {subject: MODE_LABEL.sub("", name) for subject, name in short.items()}
    in_part = {kernels[subject] for subject in subjects if subject not in some}
    return ", ".join(dict.fromkeys(short[s] if kernels[s] in in_part else kernels[s] for s in some))


def of_case(case: Case) -> str:
    """Say "typical, constant key, 4 calls" for typical/static/per_call_4."""
    if case.key not in KEY_WORDS or case.metric not in CHAIN_LENGTHS:
        return case.name
    words = (case.variant, KEY_WORDS[case.key], f"{CHAIN_LENGTHS[case.metric]:2} calls")
    return ", ".join(filter(None, words))
