# SPDX-License-Identifier: GPL-2.0
"""The fleet's playbook: its plan, its checks, a run on this machine, and one with reboots."""

import hashlib
import os
import platform
import runpy
import sys
from pathlib import Path

import pytest
import yaml

import fleet_guests
from fleet_playbook import (
    BINARY,
    FAILED,
    FLEET,
    complaint,
    fetched,
    playbook,
    recap,
    unreachable_host,
)
from support import records, run, test_progs, write_records
from vmtest.guests.guest import MODES

ROLE = FLEET / "roles/tailcost"
PLANNER = runpy.run_path(str(ROLE / "filter_plugins/tailcost_plan.py"))
CHECKER = runpy.run_path(str(ROLE / "filter_plugins/tailcost_check.py"))
QUICK = ["-a", "tailcall_cost/dynamic/*/len01", "--budget", "0.01"]


@pytest.fixture
def plan(tmp_path):
    defaults = yaml.safe_load((ROLE / "defaults/main.yml").read_text())
    settings = {name.removeprefix("tailcost_"): value for name, value in defaults.items()}
    settings |= {"host": "a", "connection": "ssh", "running": "6.1.0", "binary": BINARY}
    return lambda **changes: PLANNER["plan"](settings | {"results": tmp_path} | changes)


def finish(one_run):
    Path(one_run["folder"]).mkdir(parents=True, exist_ok=True)
    Path(one_run["file"]).touch()


def test_modes_are_those_of_vmtest():
    assert PLANNER["MODES"] == {name: (mode.arguments, mode.jump) for name, mode in MODES.items()}


def test_kernels_and_modes_take_turns(plan):
    runs = plan(kernels=["5.10.1", "6.12.1"], retpoline="on,off", boots=2)["runs"]
    one_round = [(k, j) for k in ("5.10.1", "6.12.1") for j in ("retpoline", "plain")]
    assert [(r["release"], r["jump"]) for r in runs] == 2 * one_round
    assert len({r["file"] for r in runs}) == 8


def test_bare_on_and_off_are_modes(plan):
    for text, labels in {"[on, off]": ["on", "off"], "off": ["off"]}.items():
        runs = plan(kernels="6.12.1", retpoline=yaml.safe_load(text), boots=1)["runs"]
        assert [r["label"] for r in runs] == [f"a, retpoline {mode}" for mode in labels]


def test_only_what_is_missing_is_installed_and_booted(plan):
    kernels = [{"release": release, "packages": f"linux-image-{release}"} for release in "56"]
    *done, last = plan(kernels=kernels, boots=2)["runs"]
    for one_run in done:
        finish(one_run)
    rest = plan(kernels=kernels, boots=2)
    assert rest["runs"] == [last]
    assert [kernel["release"] for kernel in rest["kernels"]] == ["6"]


def test_a_rebuilt_kernel_does_not_inherit_results(plan, tmp_path):
    deb = tmp_path / "linux.deb"
    deb.write_text("base")
    kernels = [{"release": "6.12.1", "packages": [deb]}]
    finish(plan(kernels=kernels)["runs"][0])
    assert "other packages or arguments" in plan(kernels=kernels, append="nosmt")["problem"]
    deb.write_text("patched")
    assert "other packages or arguments" in plan(kernels=kernels)["problem"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"retpoline": "maybe"}, "on, off, lfence, its"),
        ({"retpoline": ["on", "off"]}, "need a reboot"),
        ({"append": "nosmt"}, "need a reboot"),
        ({"append": "'", "kernels": "6.1.0"}, "tailcost_append"),
        ({"boots": 0}, "tailcost_boots"),
        ({"kernels": [6.1]}, "uname -r"),
        ({"kernels": ["../6.1.0"]}, "uname -r"),
        ({"kernels": [{"release": "6.1.0", "package": "linux"}]}, "may have packages"),
        ({"kernels": [{"release": "6.1.0", "packages": "a b"}]}, "neither"),
        ({"kernels": [{"release": "6.1.0", "packages": "absent.deb"}]}, "absent.deb"),
        ({"kernels": ["6.1.0", "6.1.0"]}, "LOCALVERSION"),
        ({"kernels": "6.1.0", "connection": "local"}, "cannot be rebooted"),
        ({"binary": "absent"}, "make static"),
    ],
)
def test_bad_settings_are_named(plan, settings, words):
    assert words in plan(**settings)["problem"]


def test_the_example_inventory_reboots_only_hosts_that_name_a_kernel(plan):
    groups = yaml.safe_load((FLEET / "inventory.example.yml").read_text())["all"]["children"]
    reboots = {}
    for group in groups.values():
        for host, own in group["hosts"].items():
            given = group.get("vars", {}) | (own or {})
            settings = {name.removeprefix("tailcost_"): value for name, value in given.items()}
            reboots[host] = plan(**settings)["reboots"]
    assert reboots == {"lab1.example": True, "lab2.example": True, "build1.example": False}


def test_only_whole_and_matching_results_are_kept(tmp_path):
    test_progs(*QUICK, "--results", tmp_path / "first.jsonl")
    facts, *rest = records(tmp_path / "first.jsonl")
    failure = {"type": "outcome", "test": "tailcall_limit", "status": "FAIL"}

    def objection(*items):
        wanted = {"release": platform.release(), "folder": tmp_path}
        return CHECKER["objection"](write_records(tmp_path / "new", items), wanted)

    assert objection(facts, *rest) == ""
    assert "not whole" in objection(facts, *rest[:-1])
    assert "not whole" in objection()
    assert "from 4.19.0" in objection(facts | {"kernel": "4.19.0"}, *rest)
    assert "tailcall_limit failed" in objection(facts, failure, *rest)
    assert "build was" in objection(facts | {"build": "#2"}, *rest)


def test_the_wrong_boot_is_not_measured(tmp_path):
    (tmp_path / "measure.sh").symlink_to(ROLE / "files/measure.sh")
    (tmp_path / BINARY.name).symlink_to(BINARY)
    for wanted, words in {
        ("4.19.0", "", ""): f"runs {platform.release()}, not 4.19.0",
        (platform.release(), "tailcost.boot=0", ""): "another entry",
    }.items():
        (tmp_path / "results").write_text("from the boot before")
        assert words in run(tmp_path / "measure.sh", *wanted, *QUICK, status=3).stderr
        assert not (tmp_path / "results").exists()


def test_hosts_fail_alone_and_a_second_run_fills_the_gap(tmp_path):
    folder = tmp_path / "with space"
    folder.mkdir()
    jump = test_progs("--print-jump").stdout.strip()
    other = next(mode for mode in MODES.values() if mode.jump != jump)

    def here(name, **settings):
        return {
            "ansible_connection": "local",
            "ansible_become": False,
            "ansible_python_interpreter": sys.executable,
            "ansible_remote_tmp": str(tmp_path / "ansible"),
            "tailcost_folder": str(folder / name),
            "tailcost_arguments": QUICK,
            "tailcost_boots": 1,
        } | settings

    with unreachable_host() as gone:
        hosts = {"good": here("good"), "bad": here("bad", tailcost_retpoline=other.name)}
        output = playbook(folder, hosts | {"gone": gone}, status=None)
    assert recap(output, "gone")["unreachable"] == 1
    assert f"emits the jump '{jump}', not '{other.jump}'" in complaint(output, "bad")
    series = f"good/{platform.release()}/default"
    first = fetched(folder)
    assert list(first) == [f"{series}/run1"]

    playbook(folder, {"good": here("good", tailcost_boots=2)})
    second = fetched(folder)
    assert second.pop(f"{series}/run2") and second == first
    assert [r["label"] for r in records(folder / "results", "run")] == ["good", "good"]
    assert len(records(folder / "results", "samples", case="dynamic/len01", jump=jump)) == 2


def test_ubuntus_extra_modules_come_with_its_image(tmp_path):
    """From a repository in a folder. Its packages are empty, so nothing reaches /boot."""
    release, index = "6.8.0-1-generic", ""
    image, modules, extra = (f"linux-{p}-{release}" for p in ("image", "modules", "modules-extra"))
    depends = {image: modules, modules: "kmod", extra: image, f"{extra}-64k": "kmod"}
    for name, needs in depends.items():
        control = f"Package: {name}\nVersion: 1\nArchitecture: all\nDepends: {needs}\n"
        (tmp_path / name / "DEBIAN").mkdir(parents=True)
        (tmp_path / name / "DEBIAN/control").write_text(control)
        run("dpkg-deb", "--build", tmp_path / name)
        deb = (tmp_path / f"{name}.deb").read_bytes()
        index += f"{control}Filename: ./{name}.deb\nSize: {len(deb)}\n"
        index += f"SHA256: {hashlib.sha256(deb).hexdigest()}\n\n"
    (tmp_path / "Packages").write_text(index)
    for folder in ("etc/apt/apt.conf.d", "var/lib/apt/lists/partial", "var/cache/apt", "bin"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "etc/apt/sources.list").write_text(f"deb [trusted=yes] copy:{tmp_path} ./\n")
    (tmp_path / "apt.conf").write_text(f'Dir "{tmp_path}";\nAPT::Sandbox::User "root";\n')
    (tmp_path / "bin/mkinitramfs").symlink_to("/bin/false")
    env = {"APT_CONFIG": tmp_path / "apt.conf", "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}

    done = run(ROLE / "files/install.sh", release, "id", tmp_path / "got", image, env=env, status=1)
    assert "hold no image" in done.stderr
    assert {deb.name.split("_")[0] for deb in tmp_path.glob("got/*")} == {image, modules, extra}


# An administrator's own lines. The guests' default entries are restricted, so they are spared.
PASSWORD = 'if [ "$default" = tailcost ]; then set superusers=root; password root secret; fi'
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
# What decides the default entry, now and after the next update-grub.
BOOT_STATE = (
    "uname -r; cat /proc/cmdline; ls /boot/vmlinuz-* /boot/grub; grub-editenv - list | grep =.;"
    "sudo cat /etc/default/grub /boot/grub/*.cfg"
)


@pytest.mark.slow
def test_two_servers_install_and_boot_kernels(tmp_path):
    image = fleet_guests.image()
    package, newer = (image / "offered").read_text().split()
    deb = fleet_guests.download_kernel("v5.10", tmp_path / "debs")
    older = fleet_guests.release_of(deb)

    with (
        fleet_guests.server(image, tmp_path / "a") as a,
        fleet_guests.server(image, tmp_path / "b") as b,
        unreachable_host() as gone,
    ):
        a.wait()
        b.wait()
        a.ssh(f"echo '{PASSWORD}' | sudo tee /boot/grub/custom.cfg")
        before = [server.ssh(BOOT_STATE).stdout for server in (a, b)]
        files = [server.ssh("ls /boot /lib/modules /var/lib").stdout for server in (a, b)]
        hosts = {
            # Installed the usual way, this kernel would become the default.
            "a": a.variables
            | {
                "tailcost_kernels": [{"release": newer, "packages": [package]}],
                "tailcost_retpoline": ["on", "off"],
                "tailcost_boots": 1,
                "tailcost_arguments": QUICK,
            },
            "b": b.variables
            | {
                "tailcost_kernels": [{"release": older, "packages": [str(deb)]}],
                "tailcost_retpoline": "on",
                "tailcost_boots": 2,
                "tailcost_arguments": QUICK,
            },
        }

        # b's kernel panics, so b comes up on its default one.
        panics = hosts["b"] | {"tailcost_append": "init=/bin/false"}
        output = playbook(tmp_path, hosts | {"b": panics, "gone": gone}, status=None)
        assert recap(output, "gone")["unreachable"] == 1
        assert f"not {older}" in complaint(output, "b")
        first = fetched(tmp_path)
        assert set(first) == {f"a/{newer}/on/boot1", f"a/{newer}/off/boot1"}
        assert [server.ssh(BOOT_STATE).stdout for server in (a, b)] == before

        boot_of_a = a.ssh(BOOT_ID).stdout
        output = playbook(tmp_path, hosts)
        assert recap(output, "a")["changed"] == 0
        assert a.ssh(BOOT_ID).stdout == boot_of_a
        second = fetched(tmp_path)
        assert first.items() < second.items()
        assert set(second) - set(first) == {f"b/{older}/on/boot1", f"b/{older}/on/boot2"}
        assert [server.ssh(BOOT_STATE).stdout for server in (a, b)] == before
        # The panic, and one boot for each file.
        assert (tmp_path / "b/console").read_text(errors="replace").count("Booting `tailcost'") == 3

        # An administrator's own plan for the next boot is left alone.
        a.ssh("sudo grub-reboot 1")
        output = playbook(tmp_path, {"a": hosts["a"] | {"tailcost_boots": 2}}, status=FAILED)
        assert "already set to '1'" in complaint(output, "a")
        assert a.ssh(BOOT_ID).stdout == boot_of_a

        playbook(tmp_path, hosts, name="remove.yml")
        assert [server.ssh("ls /boot /lib/modules /var/lib").stdout for server in (a, b)] == files

    for host, release, mode in (("a", newer, "on"), ("a", newer, "off"), ("b", older, "on")):
        folder = tmp_path / "results/fleet" / host / release / mode
        assert {r["jump"] for r in records(folder, "graph", key="dynamic")} == {MODES[mode].jump}
        for facts in records(folder, "run"):
            assert (facts["kernel"], facts["label"]) == (release, f"{host}, retpoline {mode}")
            assert '"bpf.note=a; b"' in facts["cmdline"]
            assert facts["cmdline"].endswith(MODES[mode].arguments)
