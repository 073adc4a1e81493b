# SPDX-License-Identifier: GPL-2.0
"""Runs the fleet's playbooks as a user does, with all of Ansible's state in one folder."""

import json
import re
import socket
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support import OUTPUT, ROOT, run

FLEET = ROOT / "scripts/fleet"
TOOLS = Path(sys.executable).parent
BINARY = Path(OUTPUT or ROOT / "build") / "test_progs-static"
FAILED = 2


def playbook(folder, hosts, *options, name="measure.yml", **expected):
    """hosts maps names to their variables. The results land in folder/results/fleet."""
    common = {"ansible_pipelining": True} | ({"tailcost_binary": str(BINARY)} if OUTPUT else {})
    inventory = folder / "inventory.json"
    inventory.write_text(json.dumps({"all": {"hosts": hosts, "vars": common}}))
    # Apart from the folder, since a socket's path is limited to 108 bytes.
    with tempfile.TemporaryDirectory() as sockets:
        env = {
            "ANSIBLE_HOME": folder / "ansible",
            "ANSIBLE_NOCOLOR": 1,
            "ANSIBLE_SSH_CONTROL_PATH_DIR": sockets,
        }
        command = (TOOLS / "ansible-playbook", "-i", inventory, FLEET / name, *options)
        done = run(*command, cwd=folder, env=env, timeout=3000, **expected)
    (folder / "log").write_text(done.stdout + done.stderr)
    return done.stdout


def recap(output, host):
    """The host's counts of ok, changed, unreachable and failed tasks."""
    line = re.search(rf"^{host} +: (ok=.*)", output, re.MULTILINE)[1]
    return {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", line)}


def complaint(output, host):
    return re.findall(rf"^fatal: \[{host}\].*", output, re.MULTILINE)[-1]


def fetched(folder):
    """The contents of the results files, by host/kernel/mode/boot."""
    root = folder / "results/fleet"
    return {
        str(path.relative_to(root)).rpartition("-")[0]: path.read_bytes()
        for path in root.rglob("*.jsonl")
    }


@contextmanager
def unreachable_host():
    """A port on loopback that is held, and that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield {
            "ansible_host": "127.0.0.1",
            "ansible_port": held.getsockname()[1],
            "ansible_ssh_common_args": "-F/dev/null",
        }
