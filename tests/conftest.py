# SPDX-License-Identifier: GPL-2.0
"""What holds for every test."""

import os

import pytest
from hypothesis import settings

from support import OUTPUT, run

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Only Debian's mirror is ever asked. Tests of the other sites serve their own.
os.environ["TAILCOST_MAINLINE_MIRROR"] = "http://127.0.0.1:9/mainline"
os.environ["TAILCOST_KERNEL_ORG_MIRROR"] = "http://127.0.0.1:9/kernel"
os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))
os.environ["MAKEFLAGS"] = ""


@pytest.fixture(scope="session", autouse=True)
def _built():
    run("make", "-s", f"-j{os.cpu_count()}", *([f"O={OUTPUT}"] if OUTPUT else []), "all", "static")
