# SPDX-License-Identifier: GPL-2.0
"""Reading results files, and tailcost show."""

import re
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import DATA, records, rows, sample, tailcost, write_records
from tailcost import errors, results
from tailcost.errors import TailcostError

PATH = DATA / "format-1/6.12.jsonl"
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
        (b'{"type":"start","tool":"tailcost","format":2}\n', "format 2"),
        (CLEAN.replace(b'"format":1', b'"format":2'), "format 2"),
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
