# SPDX-License-Identifier: GPL-2.0
"""--cpu and --memory: a guest emits what a kernel on the CPU that it stands for would."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from objects import built
from support import records, rows, tailcost, test_progs, vmtest, write_records
from tailcost import results
from tailcost.errors import TailcostError
from tailcost.results import subject
from tailcost.results.mitigations import FLAW_OF, RETBLEED, SPECTRE_V2, SRSO, Defences, Imitation
from tailcost.results.mitigations import ITS as ITS_FLAW
from vmtest.guests import cpus, memory

PRINT = ["./test_progs", "--print-jump", "--print-return"]
HOPS = ["--", "./test_progs", "-a", "tailcall_cost/*/len0*,tailcall_hops/subprog*,*hops/calls*"]
NO = "Not affected"
ENHANCED = "Mitigation: Enhanced / Automatic IBRS; IBPB: conditional; BHI: SW loop"
RETPOLINES = "Mitigation: Retpolines; IBPB: conditional; IBRS_FW; STIBP: disabled"


@pytest.mark.parametrize(
    ("family", "spectre_v2", "others", "wanted"),
    [
        ("25", RETPOLINES, {SRSO: "Mitigation: Safe RET"}, "retpoline srso_alias_return_thunk"),
        ("25", ENHANCED, {SRSO: "Mitigation: safe RET"}, "plain srso_alias_return_thunk"),
        ("25", ENHANCED, {SRSO: "Vulnerable: Microcode, no safe RET"}, "plain plain"),
        ("26", ENHANCED, {SRSO: "Vulnerable: Safe RET, no microcode"}, "plain srso_return_thunk"),
        ("26", ENHANCED, {SRSO: "Mitigation: IBPB on VMEXIT only"}, "plain plain"),
        (
            "23",
            "Mitigation: Full AMD retpoline, IBPB: conditional",
            {RETBLEED: "Mitigation: untrained return thunk; SMT disabled"},
            "lfence retbleed_return_thunk",
        ),
        ("6", "Mitigation: IBRS; IBPB: conditional", {}, "plain plain IBRS"),
        (
            "6",
            ENHANCED,
            {ITS_FLAW: "Mitigation: Aligned branch/return thunks"},
            "its its_return_thunk",
        ),
        ("6", RETPOLINES, {RETBLEED: "Mitigation: Stuffing"}, "retpoline call_depth_return_thunk"),
        ("6", "Mitigation: Enhanced / Automatic IBRS + Retpolines", {}, "retpoline plain"),
        ("6", "Vulnerable; IBPB: disabled; BHI: Retpoline", {}, "plain plain"),
    ],
)
def test_what_sysfs_says_that_a_machine_calls_for(family, spectre_v2, others, wanted):
    jump, returns, *ibrs = wanted.split()
    reports = {SPECTRE_V2: spectre_v2, SRSO: NO, RETBLEED: NO} | others
    assert Defences.reported(reports, family) == Defences(jump, returns, bool(ibrs))


def test_a_kernel_that_reports_nothing_calls_for_nothing_known():
    assert Defences.reported({}, "25") == Defences("unknown", "unknown")


def test_replay_lets_runs_overlap_only_where_the_kernel_does():
    overlap = {name for name, each in cpus.MODELS.items() if not each.defences.keep_runs_apart}
    intel = {"Cascadelake-Server", "Icelake-Server", "SapphireRapids", "GraniteRapids"}
    assert overlap == {*intel, "EPYC-Turin"}
    assert Defences().keep_runs_apart


def test_sysfs_agrees_with_what_this_machines_jit_emits():
    here = Defences.of_this_machine()
    assert test_progs(*PRINT[1:]).stdout.split() == [here.jump, here.returns]


imitations = st.builds(
    Imitation,
    st.integers(0, 999),
    st.integers(0, 999),
    st.builds(
        Defences,
        st.sampled_from(["retpoline", "lfence", "its", "plain", "unknown"]),
        st.sampled_from([*FLAW_OF, "plain", "unknown"]),
        st.booleans(),
    ),
)


@given(imitations)
def test_an_imitation_survives_a_results_file(imitation):
    assert Imitation.parse(str(imitation)) == imitation


@given(imitations, st.text(min_size=1).filter(lambda text: not text[0].isalnum()))
def test_anything_else_is_refused(imitation, extra):
    with pytest.raises(TailcostError):
        Imitation.parse(extra + str(imitation))


def test_the_default_guest_emits_what_this_machine_does():
    guest = vmtest("-k", "v7.3", "--accel=tcg", "--", *PRINT)
    assert guest.stdout.split() == test_progs(*PRINT[1:]).stdout.split()


def models(*quick):
    return [pytest.param(n, marks=() if n in quick else pytest.mark.slow) for n in cpus.MODELS]


@pytest.mark.parametrize("name", models("EPYC-Genoa", "Cascadelake-Server"))
def test_a_named_cpu_gets_its_jump_and_return(name):
    wanted = cpus.MODELS[name].defences
    printed = vmtest("-k", "v6.12", "--cpu", f" {name.upper()}", "--", *PRINT).stdout
    assert printed.split() == [wanted.jump, wanted.returns]


def test_retpoline_overrides_only_the_jump():
    printed = vmtest("-k", "v6.12", "--cpu=EPYC-Genoa", "--retpoline=on", "--", *PRINT).stdout
    assert printed.split() == ["retpoline", "srso_alias_return_thunk"]


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """A guest of a CPU whose jump and whose return both differ from this machine's."""
    here, folder = Defences.of_this_machine(), tmp_path_factory.mktemp("other")
    name = next(
        name
        for name, model in cpus.MODELS.items()
        if model.defences.jump != here.jump and model.defences.returns != here.returns
    )
    done = vmtest("-k", "v6.12", "--cpu", name, "-o", folder, *HOPS)
    done.name, done.results = name, folder
    return done


def test_rows_that_depend_on_another_cpus_code_say_so(other):
    said = {
        r["case"]: r.get("caveat", "") for r in records(other.results, "samples", source="replay")
    }
    assert "not this CPU" not in said["static/per_call_4"]
    assert said["dynamic/per_call_4"] == "not this CPU's jump"
    assert said["calls/per_call"] == said["subprog/static/per_call"] == "not this CPU's return"
    assert "imitated another CPU: see vmtest.sh --cpu" in " ".join(other.stdout.split())


def test_and_get_no_verdict(other):
    found = rows(tailcost("compare", "--csv", "--budget=0.3", other.results, other.results).stdout)
    verdicts = {row["case"]: row["verdict"] for row in found if row["source"] == "replay"}
    assert {verdicts[case] for case in ("calls/per_call", "dynamic/per_call_4")} == {"unsure"}


def test_a_baseline_is_imitated(other, tmp_path):
    options = ["-k", "v6.12", "--baseline", other.results, "-o", tmp_path]
    assert "the speed of dynamic/per_call" in " ".join(vmtest(*options, *HOPS).stdout.split())
    assert records(tmp_path, "run")[0]["imitates"] == str(cpus.MODELS[other.name])
    assert "Leave --cpu out" in vmtest(*options, "--cpu=generic", status=125).stderr


def test_runs_for_two_cpus_are_not_pooled(other, tmp_path):
    first, *rest = records(other.results)
    copy = write_records(tmp_path / "r", [first | {"imitates": "", "date": "2030-01-01"}, *rest])
    generic, named = subject.group(results.read([copy, other.results]))
    assert named.name == f"{generic.name} [as {cpus.MODELS[other.name]}]"


def test_no_row_of_a_default_guest_is_another_cpus(matrix):
    """Not even of a kernel that is older than this CPU, which then overlooks its flaws."""
    said = {record.get("caveat", "") for record in records(matrix.results, "samples")}
    assert not [caveat for caveat in said if "not this CPU" in caveat]


def test_kvm_cannot_give_another_cpu():
    said = vmtest("-k", "v6.12", "--cpu=Haswell", "--accel=kvm", status=125).stderr
    assert "--cpu Haswell is not the CPU that KVM gives" in said


def test_an_unknown_cpu_lists_the_known_ones():
    assert "EPYC-Milan" in vmtest("-k", "v6.12", "--cpu=Z80", status=2).stderr


@given(st.integers(128, 1024), st.sampled_from(["{}", "{}M", " {} mb", "{}MiB "]))
def test_a_size_as_people_type_it(size, form):
    assert memory.parse(form.format(size)) == memory.parse(f"{size * 1024}k") == size


@pytest.mark.parametrize("text", ["", "2,5G", "-1G", "1e3", "2", "512k", "9999T", "1G1"])
def test_a_size_that_cannot_be_meant(text):
    with pytest.raises(ValueError, match="takes a size"):
        memory.parse(text)


def test_memory():
    printed = vmtest("-k", "v5.10", "--memory=1.5g", "--", "cat", "/proc/meminfo").stdout
    assert 1400 < int(re.search(r"MemTotal: +(\d+)", printed)[1]) / 1024 < 1536


def test_a_guest_is_sized_for_an_objects_maps(tmp_path):
    options = ["-k", "v6.12", "--object", built("large_map"), "--no-replay", "-o", tmp_path]
    assert "first > second" in vmtest(*options).stdout
