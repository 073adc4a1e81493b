# SPDX-License-Identifier: GPL-2.0
"""What tailcall_object keeps off a host. A guest plays the host, in case the guard fails."""

import shutil

import pytest

from experiments import new_folder
from objects import built
from support import vmtest

HAZARDS = {
    "IN_CALLBACK": "second makes a tail call in a callback",
    "BELOW_CALLBACK": "second makes a tail call in a callback",
    "NESTED": "second has a callback within a callback",
    "LOOPING": "second may loop within a callback",
    "BRANCHING": "second may start several chains",
    "IN_A_LOOP": "second may start several chains",
    "UNLISTED": "not known to be safe here: bpf_get_current_task",
    "HUGE": "over an eighth of this machine's memory",
}
SCRIPT = """
echo quiet > /cmdline && mount -o bind /cmdline /proc/cmdline
mount -t tracefs none /sys/kernel/tracing
for name; do echo "== $name"; ./test_progs -t tailcall_object --object $name.o; done
echo "== trace"; grep -c "a line for" /sys/kernel/tracing/trace; true
"""


@pytest.fixture(scope="module")
def said():
    folder, copies = new_folder(), []
    for name in [*HAZARDS, "SAFE"]:
        source = ("tricky", "STATE=ARRAY", "SIZE=99000000") if name == "HUGE" else ("hazards", name)
        copies += ["--copy", shutil.copy(built(*source), folder / f"{name}.o")]
    command = ["sh", "-c", SCRIPT, "sh", *HAZARDS, "SAFE"]
    output = vmtest("-k", "v6.12", "--accel=tcg", "-o", folder, *copies, "--", *command).stdout
    return dict(part.split("\n", 1) for part in output.split("== ")[1:])


@pytest.mark.parametrize("name", HAZARDS)
def test_what_is_not_known_to_be_safe_is_sent_to_a_guest(said, name):
    assert HAZARDS[name] in said[name]
    assert "Run it in a guest" in said[name]
    assert "1 SKIPPED, 0 FAILED" in said[name]


def test_a_safe_object_runs_and_leaves_the_trace_buffer_alone(said):
    assert "first > second > last: 1" in said["SAFE"]
    assert "without its bpf_printk()" in said["SAFE"]
    assert "MISS" not in said["SAFE"]
    assert said["trace"].split()[0] == "0"
