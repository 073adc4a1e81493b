# SPDX-License-Identifier: GPL-2.0
"""tailcost compare."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from captures import with_code, without_code
from support import DATA, records, rows, sample, sample_figure, tailcost, write_records
from tailcost import arguments, results
from tailcost.compare import changes
from tailcost.results import subject

OLD, NEW = DATA / "format-1/5.10.jsonl", DATA / "format-1/6.12.jsonl"
IN_TURN, AFTERWARDS = range(1, 20, 2), range(30, 40)


def native_runs(path, medians, minutes=range(0, 20, 2), unit="ns", **facts):
    found = []
    for median, minute in zip(medians, minutes, strict=False):
        date = f"2026-01-01T00:{minute:02}:00Z"
        found.append(
            sample()[0] | {"clock": "real", "date": date, "cpu": "One", "cpu_family": ""} | facts
        )
        values = [median + n / 1000 for n in range(-50, 51)]
        found.append(sample_figure() | {"source": "native", "unit": unit, "values": values})
        found.append({"type": "end"})
    return write_records(path, found)


def test_a_cost_falls_by_no_more_than_all_of_it(tmp_path):
    old = native_runs(tmp_path / "a.jsonl", [6, 10, 14])
    new = native_runs(tmp_path / "b.jsonl", [1, 1, 1], IN_TURN)
    (row,) = rows(tailcost("compare", "--csv", "--no-replay", old, new, status=None).stdout)
    assert (float(row["low_pct"]), float(row["change_pct"])) == pytest.approx((-100, -90))


@pytest.mark.parametrize(
    ("medians", "options", "verdict"),
    [
        ([12, 12.1, 11.9], {"minutes": IN_TURN}, "slower"),
        ([8, 8.1, 7.9], {"minutes": IN_TURN}, "faster"),
        ([10.2, 10.3, 10.25], {"minutes": IN_TURN}, "same"),
        ([8, 12, 16], {"minutes": IN_TURN}, "unsure"),
        ([20], {"minutes": IN_TURN}, "unsure"),
        ([12, 12.1, 11.9], {"minutes": AFTERWARDS}, "unsure"),
    ],
)
def test_a_run_is_one_sample(tmp_path, medians, options, verdict):
    a = native_runs(tmp_path / "a", [10, 10.1, 9.9, 10])
    b = native_runs(tmp_path / "b", medians, **options)
    (row,) = rows(tailcost("compare", "--csv", a, b, status=int(verdict == "slower")).stdout)
    assert (row["source"], row["verdict"]) == ("native", verdict)
    assert float(row["change_pct"]) == pytest.approx(
        10 * sum(medians) / len(medians) - 100, abs=0.01
    )


def test_less_throughput_is_slower(tmp_path):
    a = native_runs(tmp_path / "a", [10, 10.1, 9.9], unit="Gbit/s")
    b = native_runs(tmp_path / "b", [8, 8.1, 7.9], AFTERWARDS, unit="Gbit/s")
    assert "slower" in tailcost("compare", "--any-order", a, b, status=1).stdout


def test_the_papers_cores(tmp_path):
    a = native_runs(tmp_path / "a", [30, 30.1, 29.9])
    b = native_runs(tmp_path / "b", [10, 10.1, 9.9], IN_TURN)
    output = tailcost("compare", "--pps", "754M", "--calls", "4", a, b).stdout
    assert re.search(r"faster +-60\.32", output)


@given(st.integers(1, 10**5), st.sampled_from(["{}k", "{} Kpps", "{}e3", "{:,},000", "{}000"]))
def test_rates_as_people_type_them(thousands, form):
    assert arguments.rate(form.format(thousands)) == 1000 * thousands


def test_warnings(tmp_path):
    a = native_runs(tmp_path / "a", [10])
    b = native_runs(tmp_path / "b", [10], cpu="Two", mitigations={"spectre_v2": "Vulnerable"})
    output = tailcost("compare", a, b).stdout
    assert re.search("Warning: .*One.*Two", output)
    assert re.search("Warning: .*mitigations: spectre_v2", output)


def test_two_generations_under_one_name(tmp_path):
    a = native_runs(tmp_path / "a", [10], cpu_family="25", cpu_model="17")
    b = native_runs(tmp_path / "b", [10], cpu_family="26", cpu_model="2")
    output = " ".join(tailcost("compare", a, b).stdout.split())
    assert re.search("Warning: .*family 25, model 17.*family 26, model 2", output)


@pytest.mark.parametrize(("code", "verdict"), [("90", "same"), ("f390", "unsure")])
def test_noisy_native_times_of_the_same_code_need_no_replay(tmp_path, code, verdict):
    """As under KVM, for a patch that changes nothing but the JIT."""
    sides = []
    for name, own, minutes in (("a", "90", range(0, 20, 2)), ("b", code, IN_TURN)):
        *found, end = records(native_runs(tmp_path / name, [8, 12, 16], minutes))
        graphs = records(with_code(tmp_path / "code", own), "graph")
        path = write_records(tmp_path / name, [*found, *graphs, end])
        sides += subject.group(results.read([path]))
    (change,) = changes.compare(*sides, [], changes.Rules(only_jit=True)).changes
    assert change.verdict == verdict


def test_sources_are_never_mixed(tmp_path):
    done = tailcost("compare", native_runs(tmp_path / "a", [10]), NEW, status=2)
    assert "no figure of one source in common" in done.stderr


def width(output):
    """A table's row is never wrapped, so the mark of a busy machine may stick out."""
    return max(len(line.removesuffix("slow machine").rstrip()) for line in output.splitlines())


def test_slow_code_is_found_by_replay(tmp_path):
    slow = with_code(tmp_path / "slow", "f390" * 7)
    output = tailcost("compare", "--budget=0.5", "-v", NEW, slow, status=1).stdout
    assert re.search(r"static/per_call +17 +17 +~ +same", output)
    assert re.search(r"static/per_call .*\] +slower", output)
    assert width(output) <= 75


@pytest.mark.parametrize(
    ("b", "options", "status"),
    [(lambda _: NEW, ["--no-replay"], 1), (without_code, [], 0)],
    ids=["no replay was asked for", "replay refuses the code"],
)
def test_counts_claim_nothing_about_speed(tmp_path, b, options, status):
    """Only under --no-replay do they set the status."""
    b, options = b(tmp_path / "b"), [*options, "--pps=1M", "--budget=0.1"]
    for sides, verdict in (((OLD, b), "more"), ((b, OLD), "fewer")):
        table = tailcost("compare", *options, *sides, status=status).stdout
        assert re.search(rf"constant key, 33 calls +\d+ +\d+ +\S+% +{verdict}", table)
        assert "No verdict on speed" in table
        csv = tailcost("compare", "--csv", *options, *sides, status=status)
        assert {row["verdict"] for row in rows(csv.stdout)} <= {"same", "more", "fewer"}
        assert {row["cores"] for row in rows(csv.stdout)} == {""}
        assert not re.search("slower|faster", table + csv.stdout + csv.stderr)


def test_counts_beside_times_set_no_status():
    found = rows(tailcost("compare", "--csv", "--budget=0.1", "--threshold=1e6", OLD, NEW).stdout)
    assert next(row["verdict"] for row in found if row["source"] == "insns") == "more"


@pytest.mark.parametrize(
    ("unit", "verdict"), [("instructions", "more"), ("misses", "more"), ("cycles", "slower")]
)
def test_perf_counts_are_counts_too(tmp_path, unit, verdict):
    a = native_runs(tmp_path / "a", [10, 10.1, 9.9], unit=unit)
    b = native_runs(tmp_path / "b", [12, 12.1, 11.9], IN_TURN, unit=unit)
    (row,) = rows(tailcost("compare", "--csv", a, b, status=int(verdict == "slower")).stdout)
    assert row["verdict"] == verdict
    tailcost("compare", "--no-replay", a, b, status=1)


def test_broken_code_is_an_error(tmp_path):
    assert "faults" in tailcost("compare", NEW, with_code(tmp_path / "r", "0f0b"), status=2).stderr


def test_a_side_with_several_kernels_is_refused():
    assert "Give one of them" in tailcost("compare", DATA / "format-1", NEW, status=2).stderr


def test_a_long_cpu_name_is_wrapped(tmp_path):
    cpu = {"cpu": "Intel(R) Xeon(R) Platinum 8481C Processor @ 2.70GHz", "cpu_family": "6"}
    a = native_runs(tmp_path / "a", [10, 10.1, 9.9], **cpu)
    b = native_runs(tmp_path / "b", [10, 10.1, 9.9], IN_TURN, **cpu | {"cpu_family": "15"})
    output = tailcost("compare", a, b).stdout
    assert cpu["cpu"] in " ".join(output.split())
    assert width(output) <= 75


def test_counts_that_the_stored_times_contradict():
    output = " ".join(tailcost("compare", "--no-replay", OLD, NEW, status=1).stdout.split())
    assert re.search(r"constant key, 33 calls 11 17 \+54.5% more stored time: -2\d%", output)
    assert "the times stored in these files contradict the counts" in output


def test_runs_at_different_speeds_are_said_to_be(tmp_path):
    def with_loop(path, ns, minutes):
        found = records(native_runs(path, [10, 10.1, 9.9], minutes))
        found.insert(1, {"type": "reference", "source": "native", "values": [ns, ns * 1.01]})
        return write_records(path, found)

    a = with_loop(tmp_path / "a", 5000, range(0, 20, 2))
    for ns, warned in ((5100, False), (9000, True)):
        output = tailcost("compare", a, with_loop(tmp_path / "b", ns, IN_TURN)).stdout
        assert ("different speeds" in " ".join(output.split())) == warned


def test_sides_that_look_alike_are_told_apart(tmp_path):
    a = native_runs(tmp_path / "a", [10])
    b = native_runs(tmp_path / "b", [10], cmdline=sample()[0]["cmdline"] + " nopti")
    assert re.search(r"B: .*\[nopti\]", tailcost("compare", a, b).stdout)


def test_under_ibrs_an_indirect_jump_gets_no_verdict(tmp_path):
    """The same file but for its mitigation is far faster than a retpoline."""
    plain = records(DATA / "format-1/xdp.jsonl")
    plain[0]["mitigations"]["spectre_v2"] = "Mitigation: IBRS; IBPB: conditional"
    slow = [dict(record) for record in plain]
    slow[0] = plain[0] | {"mitigations": {}}
    for record in slow:
        if record["type"] == "jit" and record["key"] == "dynamic":
            # pause, in place of the 2 bytes of mov edx, edx, which a 32-bit load makes needless
            record["images"] = [
                image | {"code": image["code"].replace("89d239", "f39039")}
                for image in record["images"]
            ]
    paths = write_records(tmp_path / "a", plain), write_records(tmp_path / "b", slow)
    output = tailcost("compare", "--budget=0.3", *paths).stdout
    assert re.search(r"variable key, 33 calls .* unsure +blind to IBRS", output)
