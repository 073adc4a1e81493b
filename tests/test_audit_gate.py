# SPDX-License-Identifier: GPL-2.0
"""The audit as a team uses it: with a baseline, with its loader's choices, and by source line."""

import json
import random

import pytest

import audits
from audits import HEADER, audit, build, kinds, sites
from support import run, tailcost
from tailcost.audit.choices import Choices
from tailcost.audit.code import Body
from tailcost.errors import TailcostError
from tailcost.results.graph import Function, SourceLine

# It has an indirect site, an empty slot, a cycle and an error, so only a baseline lets it pass.
DATAPATH = f"""{HEADER} int parse(void *), route(void *), drop(void *), spare(void *);
PROG_ARRAY(calls, 8) = {{ .values = {{ parse, route, drop, [5] = spare }} }};
#define SKB ((struct __sk_buff *)ctx)
/* top */
SEC("tc") int entry(void *ctx)
{{
    /* work */
    bpf_tail_call_static(ctx, &calls, 0);
    bpf_tail_call_static(ctx, &calls, 7);
    bpf_tail_call_static(ctx, &calls, 9);
    return 0;
}}
HOP("tc", parse, calls, SKB->mark ? 1 : 2)
HOP("tc", route, calls, 0)
LEAF("tc", drop) LEAF("tc", spare)
"""


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    path = build(tmp_path_factory.mktemp("old") / "datapath.o", DATAPATH)
    path.with_suffix(".json").write_text(tailcost("audit", "--json", path, status=1).stdout)
    return path


@pytest.fixture(scope="module")
def hold(tmp_path_factory):
    return audits.build_hold(tmp_path_factory.mktemp("hold"))


def edited(folder, *edits):
    source = DATAPATH
    for before, after in edits:
        assert before in source
        source = source.replace(before, after)
    return build(folder / "datapath.o", source)


@pytest.mark.parametrize(
    "edits",
    [
        [("/* top */", '\n\nLEAF("tc", added)\n'), ("/* work */", "SKB->cb[0] = SKB->len;\n")],
        [("parse", "dissect"), ("calls", "stages"), ("entry", "start")],
        [("SKB->mark ? 1 : 2", "1"), ("&calls, 9", "&calls, 2")],
    ],
    ids=["moved", "renamed", "mended"],
)
def test_what_is_no_worse_passes(old, tmp_path, edits):
    done = tailcost("audit", "--baseline", old, edited(tmp_path, *edits))
    assert done.stdout.endswith(f": no worse than {old}\n")


@pytest.mark.parametrize(
    ("edits", "said"),
    [
        ([("route, calls, 0", "route, calls, SKB->len ? 0 : 2")], "in route: a new indirect"),
        (
            [("SKB->mark ? 1 : 2", "1"), ("route, calls, 0", "route, calls, SKB->len ? 0 : 7")],
            "in route: a new indirect",
        ),
        (
            [("/* top */", "const volatile int key;"), ("&calls, 0);", "&calls, 0); CALL;")],
            "in entry: a new tail call whose jump depends on the value of key",
        ),
        ([("&calls, 7", "&calls, 6")], "a new warning: calls[6] gets no program"),
        (
            [('LEAF("tc", drop)', 'HOP("tc", drop, calls, 1)')],
            "a new or longer cycle: parse, route, drop",
        ),
        (
            [('LEAF("tc", drop)', 'HOP("tc", drop, calls, 5)')],
            "the longest path grew from 2 to 3",
        ),
    ],
)
def test_what_got_worse_fails(old, tmp_path, edits, said):
    edits = [(a, b.replace("CALL", "bpf_tail_call(ctx, &calls, key)")) for a, b in edits]
    new = edited(tmp_path, *edits)
    assert said in tailcost("audit", "--baseline", old.with_suffix(".json"), new, status=1).stdout


def test_baselines_are_paired_by_name(old, tmp_path):
    other = build(tmp_path / "other.o", f'{HEADER} LEAF("tc", leaf)')
    saved = tmp_path / "saved.json"
    saved.write_text(tailcost("audit", "--json", other, old, status=1).stdout, encoding="utf-16")
    new = edited(tmp_path, ("&calls, 7", "&calls, 6"))
    done = tailcost("audit", "--json", "--baseline", saved, new, other, status=1)
    assert [len(each["worse"]) for each in json.loads(done.stdout)["audits"]] == [1, 0]
    third = other.rename(tmp_path / "third.o")
    assert "no single audit" in tailcost("audit", "--baseline", saved, third, status=2).stderr
    saved.write_text('{"format": 1, "audits": []}')
    assert "is no object" in tailcost("audit", "--baseline", saved, new, status=2).stderr


def test_a_path_that_the_old_search_missed_has_not_grown(old, tmp_path):
    saved = json.loads(old.with_suffix(".json").read_text())
    saved["audits"][0]["longest_path"] |= {"calls": 1, "search_finished": False}
    (tmp_path / "saved.json").write_text(json.dumps(saved))
    assert "no worse" in tailcost("audit", "--baseline", tmp_path / "saved.json", old).stdout


def test_a_snapshot_is_a_baseline(hold, old, tmp_path):
    snapshot = audits.snapshot(hold, old)
    tailcost("audit", "--baseline", snapshot, old)
    new = edited(tmp_path, ("route, calls, 0", "route, calls, SKB->len ? 0 : 2"))
    assert "in route" in tailcost("audit", "--baseline", snapshot, new, status=1).stdout


LOADER_FILLS = f"""{HEADER} PROG_ARRAY(a_long_name_for_the_array, 4);
    #define jumps a_long_name_for_the_array
    const volatile __u32 first_key; const volatile _Bool logging;
    HOP("xdp", entry, jumps, first_key)
    SEC("xdp") int filter(void *ctx)
    {{
        if (logging)
            bpf_tail_call_static(ctx, &jumps, 3);
        bpf_tail_call_static(ctx, &jumps, 2);
        return 0;
    }}
    LEAF("xdp", forward) LEAF("tc", stranger)"""
ARRAY = "a_long_name_for_the_array"


@pytest.fixture(scope="module")
def unfilled(tmp_path_factory):
    return build(tmp_path_factory.mktemp("unfilled") / "unfilled.o", LOADER_FILLS)


def test_slots_and_constants(unfilled, tmp_path):
    assert audit(unfilled)["longest_path"]["calls"] is None
    slots = tmp_path / "slots"
    text = f"# ours\n{ARRAY}:1=forward\n\n {ARRAY} : 0x1 = filter # later\n{ARRAY}:2=forward"
    slots.write_text(text, encoding="utf-8-sig", newline="\r\n")
    options = "--slot", f"@{slots}", "--set", "first_key=1"
    result = audit(unfilled, *options)
    assert result["longest_path"]["programs"] == ["entry", "filter", "forward"]
    assert result["longest_path"]["exact"]
    assert (result["sites"][0]["jump"], kinds(result)) == ("direct", {("warning", "empty-slot")})
    assert ("warning", "empty-slot") not in kinds(audit(unfilled, *options, "--set=logging=false"))
    printed = tailcost("audit", "--print-slots", unfilled, *options).stdout
    assert printed.splitlines()[1:] == [f"{ARRAY}:1=filter", f"{ARRAY}:2=forward"]
    for slot, kind in (("2=stranger", "incompatible"), ("4=forward", "key-past-end")):
        assert ("error", kind) in kinds(audit(unfilled, "--slot", f"{ARRAY}:{slot}", status=1))


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--slot=jumps:1=filter", f"no object has the prog array jumps. There are: {ARRAY}"),
        (f"--slot={ARRAY}:1=fliter", "no object has the program fliter"),
        ("--set=first=1", "no object has the global variable first"),
        ("--set=logging=256", "no value of 1 bytes"),
        ("--slot=@/dev/zero", "larger than 1 MiB"),
    ],
)
def test_choices_that_fit_nothing(unfilled, option, said):
    assert said in tailcost("audit", option, unfilled, status=2).stderr


def test_any_choice_is_parsed_or_refused():
    rng, parsed = random.Random(5), 0
    pieces = ["m", ":", "=", "1", "0x", "f", " ", "-", "9" * 12, "\u0661", "#"]
    for _ in range(3000):
        word = "m:" + "".join(rng.choices(pieces, k=rng.randint(0, 3))) + "=p"
        try:
            [slot] = Choices.parse([word], []).slots
        except TailcostError:
            continue
        parsed += 1
        assert (slot.array, slot.program, slot.key >> 32) == ("m", "p", 0)
    assert parsed > 50


def test_a_snapshot_gives_slots_and_explains_a_stranger(unfilled, tmp_path):
    pins, snapshot = tmp_path / "pins", tmp_path / "node.jsonl"
    script = f"""set -e; PATH=$PATH:/usr/sbin; mkdir {pins}; mount -t bpf none {pins}
        bpftool prog loadall {unfilled} {pins}/all pinmaps {pins}/all
        bpftool map update pinned {pins}/all/{ARRAY} key 2 0 0 0 value pinned {pins}/all/forward
        {audits.STATIC_TEST_PROGS} --snapshot {snapshot} {pins}/all/{ARRAY}"""
    run("unshare", "--mount", "sh", "-c", script)
    result = audit(unfilled, snapshot)
    assert result["arrays"][0]["filled_by"] == "a snapshot"
    assert result["sites"][-1]["targets"] == ["forward"]
    assert not [each for each in result["findings"] if each["rule"]]

    newcomer = build(tmp_path / "new.o", LOADER_FILLS.replace('"xdp"', '"xdp/devmap"'))
    [finding] = [each for each in audit(newcomer, snapshot)["findings"] if each["rule"]]
    assert "cannot join forward (id " in finding["text"]
    assert "is xdp_devmap for the first, and xdp for the second" in finding["text"]


WRAPPERS = """static __always_inline void go(void *ctx, int key) {
    bpf_tail_call_static(ctx, &jumps, key); }
static __always_inline void go_on(void *ctx, int key) { go(ctx, key); }
"""
CALLERS = """#include "wrappers.h"
static __always_inline void inner(struct __sk_buff *skb) {
    if (skb->mark == 7)
        go_on(skb, 1); // 1
}
SEC("tc") int one(struct __sk_buff *skb) { inner(skb);
    if (skb->len == 9)
        go_on(skb, 2); // 2
    return 0; }
SEC("xdp") int two(struct xdp_md *ctx) {
    if (ctx->ingress_ifindex == 9)
        bpf_tail_call_static(ctx, &others, 3); // 3
    return 0; }
"""


@pytest.mark.parametrize("flag", ["-gdwarf-5", "-gdwarf-4", "no DWARF"])
def test_a_site_stands_at_the_users_line(tmp_path, flag):
    (tmp_path / "wrappers.h").write_text(WRAPPERS)
    source = f"{HEADER} PROG_ARRAY(jumps, 4); PROG_ARRAY(others, 4);\n{CALLERS}"
    path = build(tmp_path / "lines.o", source, *[flag] * flag.startswith("-"))
    if flag == "no DWARF":
        run("bpf-objcopy", "--rename-section", ".debug_info=.gone", path)
    numbers = {line[-1]: n for n, line in enumerate(source.split("\n"), 1) if " // " in line}
    found = sites(path)
    assert len(found) == 3
    for site in found:
        assert site["file"].endswith("/lines.c")
        # BTF has only the line of the condition, since the call's own line has no instruction.
        assert int(site["line"]) == numbers[site["keys"]] - (flag == "no DWARF")


def test_code_without_a_line_gets_that_of_the_jump_to_it():
    """And not that of the unrelated code which happens to stand before it."""
    jump, leave, call = "1501010000000000", "9500000000000000", "850000000c000000"
    lines = SourceLine(0, "a.c", 10), SourceLine(1, "a.c", 99), SourceLine(2, "a.c", 0)
    assert Body(Function(None, "", "f", jump + leave + call, lines)).line(2).line == 10
