# SPDX-License-Identifier: GPL-2.0
"""Holds the audit's table of rules against real kernels. Samples are loaded only in guests."""

import os
import re

import pytest

import audits
from audit_rule_samples import HELPERS, SAMPLES
from audits import HEADER, audit, build
from support import ROOT, run, tailcost, vmtest
from tailcost.audit.audits import Auditor, explain_refusal
from tailcost.audit.inputs import read_object
from tailcost.audit.kernels import Effect, Kernels, Target, release
from tailcost.audit.rules import RULES
from vmtest.arch import ARM64, X86_64

# Under a program that a freplace sample can replace, load each sample and print what happened.
SCRIPT = """echo "release $(uname -v)"; export TARGET=$1
for file in samples/*.o; do
    ./hold $file true 2> log; echo "== $file $?"; head -n 20 log; tail -n 50 log
done"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    (folder / "samples").mkdir()
    for name, sample in SAMPLES.items():
        for side in ("bad", "good"):
            gap = getattr(sample, side)
            source = HEADER + HELPERS + sample.source % gap
            path = build(folder / f"samples/{name}.{side}.o", source, *[gap] * (gap == "-g0"))
            if gap.startswith("-R"):
                run("bpf-objcopy", "--rename-section", f"{gap[2:]}=.gone", path)
    target = 'SEC("tc") int target(struct __sk_buff *skb) { return 0; }'
    build(folder / "target.o", HEADER + target)
    (folder / "load.sh").write_text(SCRIPT)
    return folder


def load_all(folder, series, arch):
    """Return the guest's release, and the log of each sample that it refused, by file name."""
    files = audits.build_hold(folder, arch), folder / "samples", folder / "target.o"
    copies = [word for file in (*files, folder / "load.sh") for word in ("--copy", file)]
    options = "--arch", arch.name
    command = "./hold", "target.o", "sh", "load.sh"
    head, *parts = vmtest("-k", f"v{series}", *options, *copies, "--", *command).stdout.split("== ")
    outcomes = [re.match(r"(?s)samples/(\S+) (\d+)(.*)", part).groups() for part in parts]
    assert len(outcomes) == 2 * len(SAMPLES)
    refused = {name: log for name, status, log in outcomes if status != "0"}
    return release(re.search(r"release .* Debian (\S+)", head)[1]), refused


def disagreements(folder, series, arch):
    kernel, refused = load_all(folder, series, arch)
    target = Target(kernel, arch.name)
    for name, sample in SAMPLES.items():
        if kernel < release(sample.since, 0):
            continue
        for file in (f"{name}.bad.o", f"{name}.good.o"):
            found = Auditor(target).audit(read_object(folder / "samples" / file)).findings
            errors = [RULES[each.rule] for each in found if each.severity == "error"]
            claims = [each for rule in errors for each in rule.kernels if target.minds(each)]
            messages = [each.message for each in claims if each.effect is not Effect.CRASHES]
            if bool(messages) != (file in refused):
                yield file, messages, refused.get(file)
            elif messages and name != "override" and not is_quoted(messages, refused[file]):
                yield file, messages, refused[file]


def is_quoted(messages, log):
    """Whether the log has one of the messages. Old libbpf prints some errors as numbers."""
    spelled = re.sub(r"(?m): -(\d+)$", lambda number: os.strerror(int(number[1])), log)
    return any(re.search(re.sub(r"\bN\b", ".+", re.escape(each)), spelled) for each in messages)


@pytest.mark.parametrize(
    ("series", "arch"),
    [
        *((series, X86_64) for series in ("5.10", "6.1", "6.12", "7.3")),
        ("5.10", ARM64),  # where the two differ
        *(pytest.param(each, ARM64, marks=pytest.mark.slow) for each in ("6.1", "6.12", "7.3")),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_no_rule_disagrees_with_a_kernel(folder, series, arch):
    assert list(disagreements(folder, series, arch)) == []


def test_each_rule_has_a_sample_on_either_side(folder):
    assert {sample.rule for sample in SAMPLES.values()} == set(RULES)
    for name, sample in SAMPLES.items():
        bad, good = (
            {
                each.rule
                for each in Auditor()
                .audit(read_object(folder / f"samples/{name}.{side}.o"))
                .findings
            }
            for side in ("bad", "good")
        )
        assert sample.rule in bad - good, name


def test_the_manual_lists_each_rule():
    manual = (ROOT / "docs/audit.md").read_text()
    for rule in RULES.values():
        [row] = re.findall(rf"(?m)^\| `{rule.name}` \| `{rule.kind}` .*", manual)
        assert all(each.versions in row for each in rule.kernels), row


def test_kernel_and_arch_say_what_is_an_error(folder):
    def severities(name, *options):
        result = audit(*options, folder / f"samples/{name}.bad.o", status=None)
        return [each["severity"] for each in result["findings"] if each["rule"]]

    assert severities("sleeper") == ["warning"]
    assert severities("sleeper", "--kernel", "6.12") == ["error"]
    assert severities("sleeper", "--kernel", "v7.3") == []
    assert severities("subprogram") == ["warning"]
    assert severities("subprogram", "--kernel", "5.15") == []
    assert severities("subprogram", "--kernel", "5.15", "--arch", "aarch64") == ["error"]
    text = tailcost("audit", folder / "samples/sleeper.bad.o").stdout
    assert "6.12 refuses it and 7.3 loads it" in text
    text = tailcost("audit", folder / "samples/attach-type.bad.o", status=1).stdout
    assert (
        "expected_attach_type is cgroup_inet4_connect for the first, and cgroup_inet4_bind" in text
    )
    assert "such as 6.12" in tailcost("audit", "--kernel", "new", "any.o", status=2).stderr


def test_a_bare_einval_is_explained(folder):
    path = folder / "samples/devmap.bad.o"
    [reason] = explain_refusal(path, "6.12.117+deb13-cloud-amd64", "x86_64")
    assert "xdp_devmap" in reason
    assert explain_refusal(path, "6.12.40", "x86_64") == []
    assert explain_refusal(path, "6.12", "x86_64", slots=["jumps:0=entry"]) == []


def test_targets_without_direct_jumps(folder):
    for options in (["--arch", "arm64"], ["--kernel", "5.4"]):
        result = audit(*options, folder / "samples/type.good.o")
        assert (result["sites"][0]["jump"], result["findings"]) == ("indirect", [])


@pytest.mark.parametrize(
    ("kernel", "has_it"),
    [
        *((each, True) for each in ("6.18", "6.18-rc1", "7.0.1", "6.12", "6.12.53+deb13-amd64")),
        *((each, False) for each in ("6.17.9", "6.12.52", "6.12.0", "6.8.0-45-generic", "5.4")),
        ("6.12.0-55.el10.x86_64", True),
    ],
)
def test_backports(kernel, has_it):
    assert Kernels("", since="6.18", backports=("6.12.53",)).include(release(kernel)) == has_it
