# SPDX-License-Identifier: GPL-2.0
"""What holds for every test."""

import os
import shutil
import signal

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

from pages import is_own
from support import OUTPUT, run, tailcost, test_progs, vmtest

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Only Debian's mirror is ever asked. Tests of the other sites serve their own.
os.environ["TAILCOST_MAINLINE_MIRROR"] = "http://127.0.0.1:9/mainline"
os.environ["TAILCOST_KERNEL_ORG_MIRROR"] = "http://127.0.0.1:9/kernel"
os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))
os.environ["MAKEFLAGS"] = ""
# Or each of several hundred commands would compile the tools again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A shell's background job ignores SIGINT, and would pass that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)

# make check has two workers. One takes these modules, which leave the host's kernel alone, so the
# other may count on finding there only what it has loaded.
OFF_THE_HOST = {
    "arm64",
    "cache",
    "checks",
    "fuzz",
    "patch_files",
    "patching",
    "profile_guests",
    "selftests",
    "vmtest",
}


def is_apart(item):
    return item.path.stem.removeprefix("test_") in OFF_THE_HOST


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group("apart" if is_apart(item) else "host"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Kernel builds give way to the other worker, whose tests take times."""
    if is_apart(item) and hasattr(item.config, "workerinput"):
        os.setpriority(os.PRIO_PROCESS, 0, max(5, os.nice(0)))


@pytest.fixture(scope="session", autouse=True)
def _built():
    run("make", "-s", f"-j{os.cpu_count()}", *([f"O={OUTPUT}"] if OUTPUT else []), "all", "tools")


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """The three first tests on this machine's kernel: the process, with its results file."""
    path = tmp_path_factory.mktemp("host") / "host.jsonl"
    tests = "tailcall_cost,tailcall_cost_merged,tailcall_limit"
    done = test_progs("-a", tests, "--budget", "1", "--results", path)
    done.results = path
    return done


@pytest.fixture(scope="session")
def matrix(tmp_path_factory):
    """Four of Debian's kernels with and without retpolines: the process, with its folder."""
    folder = tmp_path_factory.mktemp("matrix")
    kernels = [word for series in ("5.10", "6.1", "6.12", "7.3") for word in ("-k", f"v{series}")]
    done = vmtest(*kernels, "--retpoline", "on,off", "--accel", "tcg", "-o", folder)
    done.results = folder
    done.file = lambda series, mode: next(folder.glob(f"{series}.*retpoline-{mode}.jsonl"))
    return done


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """Every page must also open with no error, and ask for nothing but itself."""
    page = browser.new_context(offline=True, viewport={"width": 1200, "height": 900}).new_page()
    problems = []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("request", lambda r: is_own(r) or problems.append(r.url))
    yield page
    page.close()
    assert not problems


@pytest.fixture
def report(page, tmp_path):
    def open_report(*results):
        tailcost("report", "-o", tmp_path / "my report.html", *results)
        page.goto((tmp_path / "my report.html").as_uri())
        return page

    return open_report
