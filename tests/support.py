# SPDX-License-Identifier: GPL-2.0
"""Runs the three commands the way a user does, and reads what they leave."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import time
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT / "tests/data"
SAMPLE = DATA / "format-3/6.12.jsonl"
OUTPUT = os.environ.get("TAILCOST_OUTPUT")
TEST_PROGS = Path(OUTPUT or ROOT) / "test_progs"


def run(*command, status=0, env=None, timeout=900, **options):
    """Fails, with all the output, on any other exit status. status=None accepts any."""
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        errors="replace",
        check=False,
        timeout=timeout,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        **{"cwd": ROOT, **({} if "input" in options else {"stdin": subprocess.DEVNULL}), **options},
    )
    assert status in (None, done.returncode), (
        f"{command} exited with {done.returncode}:\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    )
    return done


def test_progs(*arguments, **options):
    return run(TEST_PROGS, *arguments, **options)


test_progs.__test__ = False


def vmtest(*arguments, **options):
    return run(ROOT / "vmtest.sh", *arguments, **options)


def tailcost(*arguments, **options):
    return run(ROOT / "tailcost", *arguments, **options)


@cache
def example(name):
    run("make", "-s", *([f"O={OUTPUT}"] if OUTPUT else []), "examples")
    return ROOT / (OUTPUT or "build") / f"examples/pipeline/{name}.bpf.o"


def offered_clangs():
    """The packages that apt has, from the oldest to the newest."""
    names = re.findall(r"(?m)^clang-\d+$", run("apt-cache", "pkgnames", "clang-").stdout)
    return sorted(names, key=lambda name: int(name.removeprefix("clang-")))


def records(path, type=None, **fields):
    """The records of a results file, or of a folder of them, that have these values."""
    files = sorted(path.rglob("*.jsonl")) if path.is_dir() else [path]
    texts = (file.read_text(errors="replace") for file in files)
    found = [json.loads(line) for text in texts for line in text.splitlines()]
    wanted = fields | ({"type": type} if type else {})
    return [record for record in found if wanted.items() <= record.items()]


def write_records(path, items):
    path.write_text("".join(json.dumps(record) + "\n" for record in items))
    return path


def rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def sample():
    """The records of a results file that a real guest wrote."""
    return records(SAMPLE)


def sample_figure():
    return records(SAMPLE, "samples", case="static/per_call")[0]


def copy_of_the_tree(folder):
    """The checkout's sources as they are now, without anything that was built."""
    ignored = shutil.ignore_patterns(".*", "build", "results", "test_progs", "__pycache__")
    return Path(shutil.copytree(ROOT, folder / "tree", symlinks=True, ignore=ignored))


def edit(path, old, new):
    text = path.read_text()
    assert old in text, f"{path} no longer holds {old!r}"
    path.write_text(text.replace(old, new))


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the wait timed out"
        time.sleep(0.05)
    return result
