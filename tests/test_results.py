# SPDX-License-Identifier: GPL-2.0
"""Reading results files, and tailcost show."""

import re
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import (
    DATA,
    ROOT,
    SAMPLE,
    records,
    rows,
    run,
    sample,
    sample_figure,
    tailcost,
    write_records,
)
from tailcost import errors, results
from tailcost.errors import TailcostError
from tailcost.results import subject

PATH = SAMPLE
BOM = b"\xef\xbb\xbf"
CLEAN = PATH.read_bytes()
WHOLE = results.read_file(PATH)[0].records


@pytest.mark.parametrize("path", sorted(DATA.glob("format-*/*.jsonl")), ids=lambda p: p.stem)
def test_every_released_format_opens_whole(path):
    assert sum(1 + len(run.records) for run in results.read_file(path)) == len(records(path))
    shown = rows(tailcost("show", "--csv", path).stdout)
    for row, record in zip(shown, records(path, "samples"), strict=True):
        assert (row["case"], row["source"]) == (record["case"], record["source"])
        assert float(row["value"]) == pytest.approx(statistics.median(record["values"]), abs=1e-4)


@given(
    mark=st.sampled_from([b"", b"\xef\xbb\xbf", b"\n"]),
    line_end=st.sampled_from([b"\n", b"\r\n", b"\r", b"\n\n", b" \r\n\t\r\n"]),
    trimmed=st.booleans(),
)
def test_a_file_that_went_through_an_editor(tmp_path_factory, mark, line_end, trimmed):
    path = tmp_path_factory.getbasetemp() / "edited"
    path.write_bytes(mark + (CLEAN.rstrip() if trimmed else CLEAN).replace(b"\n", line_end))
    assert results.read_file(path)[0].records == WHOLE


@given(st.integers(CLEAN.index(b"\n"), len(CLEAN)))
def test_a_cut_gives_the_whole_records(tmp_path_factory, length):
    path = tmp_path_factory.getbasetemp() / "cut"
    path.write_bytes(CLEAN[:length])
    assert results.read_file(path)[0].records == WHOLE[: CLEAN[: length + 1].count(b"\n") - 1]


@given(st.integers(0, len(CLEAN)), st.binary(max_size=4))
def test_any_damage_is_read_or_refused_by_name(tmp_path_factory, at, junk):
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(CLEAN[:at] + junk + CLEAN[at + 2 :])
    try:
        assert len(results.read_file(path)[0].records) >= len(WHOLE) - 2
    except TailcostError as error:
        assert str(path) in str(error)


def test_a_cut_gets_a_warning(tmp_path):
    (tmp_path / "cut").write_bytes(CLEAN[: len(CLEAN) // 2])
    assert "was cut off" in tailcost("show", tmp_path / "cut").stderr
    assert not tailcost("show", PATH).stderr


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty"),
        (b"\x7fELF\x02\xff\n", "not a results file"),
        (b'{"a": 1}\n', "not a results file"),
        (CLEAN.decode().encode("utf-16"), "UTF-8"),
        (b'{"type":"start","tool":"tailcost","format":99}\n', "format 99"),
        (CLEAN.replace(b'"format":3', b'"format":99'), "format 99"),
        (CLEAN.replace(b'"values"', b'\n"values"', 1), "line 2 is damaged"),
    ],
    ids=range(7),
)
def test_refusals(tmp_path, data, words):
    (tmp_path / "odd").write_bytes(data)
    done = tailcost("show", "--csv", tmp_path / "odd", status=2)
    assert re.fullmatch(f"tailcost: {tmp_path}/odd.*{words}.*\n", done.stderr)
    assert not done.stdout


def test_too_large_missing_and_empty_folder(tmp_path):
    assert "no results files" in tailcost("show", tmp_path, status=2).stderr
    assert "No such file" in tailcost("show", tmp_path / "big", status=2).stderr
    with (tmp_path / "big").open("wb") as file:
        file.truncate(1 << 40)
    assert "64 MiB" in tailcost("show", tmp_path / "big", status=2).stderr


def test_show_agrees_with_test_progs(host):
    figure = r"  static/per_call +direct +(\S+) +ns +\[(\S+), (\S+)\]"
    ours, theirs = (
        re.search(figure, d.stdout).groups() for d in (host, tailcost("show", host.results))
    )
    assert list(map(float, ours)) == pytest.approx(list(map(float, theirs)), abs=0.011)


def test_benchstat_format():
    lines = tailcost("show", "--benchstat", PATH).stdout.splitlines()
    results_lines = [line for line in lines if not re.match(r"(kernel|cpu|source): ", line)]
    assert len(results_lines) == sum(len(r["values"]) for r in records(PATH, "samples"))
    assert all(
        re.fullmatch(r"Benchmark[A-Z]\S+ 1 -?[\d.e-]+ (ns|insns)/op", x) for x in results_lines
    )


@pytest.mark.parametrize(
    "command", ["show", "show --summary", "show --csv", "show --benchstat", "jit"]
)
def test_text_stays_text(tmp_path, command):
    found = sample()
    found[0]["kernel"] = '=cmd|"[bold]x:smile:\x1b[2J\nBenchmarkFake 1 1 ns/op'
    output = tailcost(*command.split(), write_records(tmp_path / "r", found)).stdout
    assert "[bold]x:smile:\\x1b[2J\\nBenchmarkFake" in output
    assert "\x1b" not in output
    if "csv" in command:
        assert rows(output)[0]["kernel"].startswith("'=cmd|\"")


def test_a_narrow_interval_is_not_shown_as_none(tmp_path):
    found = sample()
    for record in found:
        if record.get("source") == "replay" and "values" in record:
            record["values"] = [1 + i / 1e6 for i in range(len(record["values"]))]
    output = tailcost("show", "--summary", write_records(tmp_path / "r", found)).stdout
    assert set(re.findall(r"±(\S+)", output)) == {"0.01"}


def test_an_ascii_terminal():
    env = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}
    assert "±" in tailcost("show", "--summary", DATA / "format-1", env=env).stdout


def test_a_crash_is_no_verdict(capsys):
    assert errors.status_of(lambda: 1 // 0, print, on_error=125) == 125
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_a_closed_stdout():
    done = run("sh", "-c", '"$0" show "$1" >&-', ROOT / "tailcost", PATH, status=2)
    assert done.stderr.startswith("tailcost: standard output is closed")


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b""])
def test_files_with_boms_joined_by_cat(tmp_path, ending):
    other = (DATA / "format-1/5.10.jsonl").read_bytes()
    (tmp_path / "both").write_bytes(b"".join(BOM + d.rstrip() + ending for d in (CLEAN, other)))
    first, second = results.read_file(tmp_path / "both")
    assert (first.records, second.facts.kernel[:4]) == (WHOLE, "5.10")


def test_a_copy_counts_once(tmp_path):
    (tmp_path / "copy").write_bytes(BOM + CLEAN.replace(b"\n", b"\r\n"))
    done = tailcost("show", "--csv", PATH, tmp_path / "copy")
    assert done.stdout == tailcost("show", "--csv", PATH).stdout
    assert "counts once" in done.stderr


@pytest.mark.parametrize(
    ("change", "mark"),
    [
        ({"cmdline": sample()[0]["cmdline"] + " nopti"}, "[nopti]"),
        ({"sysctls": {"bpf_jit_harden": "2"}}, "[bpf_jit_harden=2]"),
        ({"origin": "a tree + 1 patch (1234567)"}, "[a tree + 1 patch (1234567)]"),
        ({"perfmon": False}, "[no CAP_PERFMON]"),
        ({"cpu_family": "26", "cpu_model": "2"}, "family 26, model 2]"),
        ({"other_options": "0001"}, "[other boot options 0001]"),
        ({"arch": "aarch64"}, "[arm64]"),
        ({"cmdline": sample()[0]["cmdline"] + " tailcost.boot=1"}, None),
        ({}, None),
    ],
)
def test_what_makes_runs_differ_is_in_their_names(tmp_path, change, mark):
    facts, *rest = sample()
    path = write_records(tmp_path / "r", [facts | {"date": "2027"} | change, *rest])
    names = [each.name for each in subject.group(results.read([PATH, path]))]
    assert len(set(names)) == len(names) == (2 if mark else 1)
    assert names[-1].endswith(mark or ")")


def test_tc_and_xdp_graphs_of_one_kernel_are_both_replayed(tmp_path):
    facts, *rest = sample()
    xdp = [record | {"prog_type": "xdp"} for record in rest if record["type"] == "graph"]
    path = write_records(tmp_path / "r", [facts, *xdp, *rest])
    found = rows(tailcost("replay", "--csv", "--budget=0.1", path).stdout)
    assert [row["prog_type"] for row in found if row["case"] == "static/per_call"] == ["xdp", "tc"]


def native_pair(tmp_path, medians):
    found = []
    for number, median in enumerate(medians):
        values = [median + n / 1000 for n in range(-50, 51)]
        found.append(sample()[0] | {"clock": "real", "date": f"2026-01-0{number + 1}"})
        found.append(sample_figure() | {"source": "native", "unit": "ns", "values": values})
        found.append({"type": "end"})
    return write_records(tmp_path / "r", found)


def test_runs_that_disagree_are_shown_as_unsteady(tmp_path):
    output = tailcost("show", "--summary", native_pair(tmp_path, [3.4, 6.3])).stdout
    assert re.search(r"static +direct +3.40 to 6.30 +unsteady", output)
    (figure,) = subject.group(results.read([tmp_path / "r"]))[0].figures
    assert figure.interval[0] == 0
    assert "unsteady" not in tailcost("show", "--summary", native_pair(tmp_path, [3.4, 3.5])).stdout


@pytest.mark.parametrize(
    ("second", "marked"),
    [([5000, 5100, 13000], False), ([6000], True), ([13000, 13000, 5000], True)],
    ids=["a moment on a shared core", "a slower machine", "a shared core"],
)
def test_an_older_files_slow_rows_are_marked_and_no_others(tmp_path, second, marked):
    found = [sample()[0] | {"clock": "real", "format": 2}]
    for key, loop in (("static", [5000]), ("dynamic", second)):
        found.append({"type": "reference", "source": "native", "values": loop, "least": 4500})
        figure = {"case": f"{key}/per_call", "key": key, "source": "native", "unit": "ns"}
        found.append(
            records(SAMPLE, "samples", case="static/per_call")[0] | figure | {"values": [3] * 9}
        )
    path = write_records(tmp_path / "r", [*found, {"type": "end"}])
    for options in ([], ["--summary"]):
        output = tailcost("show", *options, path).stdout
        assert bool(re.search(r"dynamic.* 3.00 .*slow machine", output)) == marked
        assert ("slow machine: a fixed loop" in output) == marked
        assert not re.search(r"static.* 3.00 .*slow machine", output)


def test_the_summary_says_where_the_curve_steps(tmp_path):
    found = sample()
    for record in found:
        if record.get("source") == "replay" and "/len" in record.get("case", ""):
            n = int(record["case"][-2:])
            cost = 10 + (
                n + (19 + 7 * (n - 8) if n >= 8 else 0) if "static" in record["case"] else 9 * n
            )
            record["values"] = [cost + i % 7 / 100 for i in range(len(record["values"]))]
    output = tailcost("show", "--summary", write_records(tmp_path / "r", found)).stdout
    assert re.findall(r"(\w+) \(replay\): a step of (.*?) calls", output) == [
        ("static", "20.0 ns from 7 to 8")
    ]
