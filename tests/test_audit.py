# SPDX-License-Identifier: GPL-2.0
"""tailcost audit on object files: targets, findings, output and bad input."""

import contextlib
import random
import re
import statistics
import struct

import pytest
from elftools.elf.elffile import ELFFile

import audit_programs
import audits
from audits import HEADER, audit, build, kinds, sites
from bench import audit as generated
from support import ROOT, SAMPLE, records, run, tailcost
from tailcost.audit import objects, paths
from tailcost.audit.audits import Auditor
from tailcost.audit.calls import Call, Slot
from tailcost.audit.code import UnusableError
from tailcost.audit.flow import spans
from tailcost.audit.prediction import Prediction
from tailcost.audit.unit import Unit
from tailcost.errors import TailcostError
from tailcost.results import bpf
from tailcost.results.graph import Function, Graph, ProgArray, Program

EXAMPLE = ROOT / "examples/merged_site.bpf.c"
AUDITOR = Auditor()
FORMS = ("--csv", "--json", "--dot")
LEGACY = 'struct { __u32 words[7]; } jumps SEC("maps") = { { 3, 4, 4, 8, 0, 2 } };'


@pytest.fixture(scope="module")
def merged(tmp_path_factory):
    return build(tmp_path_factory.mktemp("merged") / "merged.o", EXAMPLE)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return build(tmp_path_factory.mktemp("samples") / "sites.o", audits.SAMPLES / "sites.c")


def chain(calls, last_key=None):
    names = [f"p{n}" for n in range(calls + 1)]
    hops = "".join(f'HOP("tc", p{n}, jumps, {n})\n' for n in range(calls))
    last = (
        f'LEAF("tc", p{calls})' if last_key is None else f'HOP("tc", p{calls}, jumps, {last_key})'
    )
    return f"""{HEADER} int {", ".join(f"{name}(void *)" for name in names)};
        PROG_ARRAY(jumps, 64) = {{ .values = {{ {", ".join(names[1:])} }} }};
        {hops} {last}"""


def test_finding_and_mending_a_merged_site(merged, tmp_path):
    text = tailcost("audit", merged).stdout
    assert re.search(r"merged_site.bpf.c:\d+: warning: .* merged .*\[indirect\]", text)
    tailcost("audit", "--fail-on", "cycle,indirect", merged, status=1)
    mended = EXAMPLE.read_text().replace("bpf_tail_call(", "bpf_tail_call_static(")
    path = build(tmp_path / "mended.o", mended)
    assert "2 direct" in tailcost("audit", "--fail-on", "warning", path).stdout


def test_keys_and_reasons(samples):
    found = {row["program"]: row for row in sites(samples)}
    for program, keys, why in [
        ("switched", "1 2 5", "merged"),
        ("masked", "0 1 2 3", "context"),
        ("from_map", "", "the map routes"),
        ("two_maps", "1", "2 different maps"),
        ("past_the_end", "8", "past the end"),
        ("from_rodata", "", "configured in .rodata"),
        ("passed_twice", "3 4", "merged"),
        ("passed_to_global", "", "global function"),
    ]:
        assert found[program]["keys"] == keys, program
        assert why in found[program]["why"], program
    assert found["passed_once"]["function"] == "with_key"
    assert ("error", "key-past-end") in kinds(audit(samples, status=1))


@pytest.mark.parametrize(("target", "flags"), [("bpfeb", []), ("bpfel", ["-g0"])])
@pytest.mark.parametrize(
    ("section", "filled_by"),
    [
        ("2/0x5", "iproute2 section names"),
        ("socket/5", "section names"),
        ("tail-5", "section names"),
    ],
)
def test_slots_by_section_name(tmp_path, section, filled_by, target, flags):
    source = f"""{HEADER} {LEGACY} __attribute__((used)) static LEAF("{section}", leaf)
        HOP("start", entry, jumps, 5)"""
    result = audit(build(tmp_path / "legacy.o", source, *flags, target=target))
    assert result["arrays"][0]["filled_by"] == filled_by
    assert [(s["jump"], s["targets"]) for s in result["sites"]] == [("direct", ["leaf"])]


def test_unknown_is_not_empty(tmp_path):
    source = f"""{HEADER} PROG_ARRAY(tagged, 4); PROG_ARRAY(open, 4);
        __attribute__((btf_decl_tag("tail:tagged/1"))) LEAF("tc", leaf)
        __attribute__((btf_decl_tag("tail:tagged/3"))) LEAF("tc", spare)
        HOP("tc", hit, tagged, 1) HOP("tc", miss, tagged, 2) HOP("tc", blind, open, 2)"""
    path = build(tmp_path / "tags.o", source)
    assert [row["slots"] for row in sites(path)] == ["1:filled", "2:empty", "2:unknown"]
    found = [(each["kind"], each["program"]) for each in audit(path)["findings"]]
    assert found == [("empty-slot", "miss"), ("unreached", "spare")]


@pytest.mark.parametrize(
    ("calls", "last_key", "expected"),
    [
        (27, None, set()),
        (33, None, {("warning", "near-limit")}),
        (34, None, {("error", "over-limit")}),
        (3, 0, {("warning", "cycle")}),
    ],
)
def test_paths(tmp_path, calls, last_key, expected):
    result = audit(build(tmp_path / "chain.o", chain(calls, last_key)), status=int(calls > 33))
    assert kinds(result) == expected
    assert result["longest_path"]["calls"] == calls
    assert result["cycles"] == ([] if last_key is None else [["p1", "p2", "p3"]])


def test_what_a_loader_may_leave_out_is_no_error(tmp_path):
    source = f"""{HEADER} PROG_ARRAY(jumps, 2); const volatile int debug;
        HOP("kprobe/a", probe, jumps, 0) HOP("raw_tp/a", point, jumps, 0)
        static __noinline int below(void *ctx) {{ bpf_tail_call(ctx, &jumps, 1); return 0; }}
        SEC("kprobe/b") int big(void *ctx)
        {{
            volatile char buffer[400];
            asm volatile("" :: "r"(buffer));
            if (debug)
                buffer[0] = 1;
            return below(ctx);
        }}"""
    found = kinds(audit(build(tmp_path / "options.o", source)))
    assert {("warning", "incompatible"), ("warning", "stack")} <= found


def test_a_path_is_priced_at_its_own_length(host, tmp_path):
    def times(length):
        [found] = records(host.results, "samples", case=f"static/len{length:02}")
        return found["values"]

    for length in (4, 20):
        result = audit(build(tmp_path / "chain.o", chain(length)), host.results)
        added = statistics.median(a - b for a, b in zip(times(length), times(0), strict=True))
        assert result["longest_path"]["estimate_ns"] == pytest.approx(added, rel=0.01)
        assert result["sites"][0]["estimate_ns"] == pytest.approx(added / length, rel=0.01)
    assert "in a chain of 20" in tailcost("audit", tmp_path / "chain.o", host.results).stdout


def test_what_was_not_read_does_not_pass(tmp_path):
    unoptimised = build(tmp_path / "slow.o", chain(2), "-O0")
    assert "Build it with -O2" in tailcost("audit", unoptimised, status=2).stderr
    result = audit(build(tmp_path / "bare.o", chain(2), "-g0"), status=1)
    assert (result["longest_path"]["calls"], result["longest_path"]["exact"]) == (None, False)
    assert "with -g" in result["findings"][0]["remedy"]
    source = f'{HEADER} extern int elsewhere SEC(".maps"); HOP("tc", entry, elsewhere, 1)'
    assert audit(build(tmp_path / "extern.o", source))["longest_path"]["calls"] is None


def test_gcc_gives_what_clang_gives(tmp_path):
    """Its assembler leaves a symbol's value in each relocated place, where clang leaves 0."""
    source = f"""{HEADER} int first(void *), second(void *);
        PROG_ARRAY(spare, 1) = {{}};
        PROG_ARRAY(jumps, 4) = {{ .values = {{ first, second }} }};
        PROG_ARRAY(unused, 1) = {{}};
        __noinline int one(struct __sk_buff *skb) {{ return skb->len; }}
        __noinline int two(struct __sk_buff *skb) {{ return skb->mark + one(skb); }}
        SEC("tc") int entry(void *ctx) {{ bpf_tail_call(ctx, &jumps, 0); return two(ctx); }}
        HOP("tc", first, jumps, 1) LEAF("tc", second)"""
    clang, gcc = build(tmp_path / "clang.o", source), tmp_path / "gcc.o"
    headers = "-I/usr/include", f"-I{audits.HOST_HEADERS}"
    run("bpf-gcc", "-O2", "-gbtf", *headers, "-c", clang.with_suffix(".c"), "-o", gcc)
    ours, theirs = (
        sorted((s["program"], s["map"], s["jump"], s["targets"]) for s in sites(path))
        for path in (clang, gcc)
    )
    assert ours == theirs
    assert ours[1] == ("first", "jumps", "direct", "second")


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        ("bpf_tail_call(skb, &plain, 0)", "not-prog-array"),
        ("bpf_tail_call(skb, &jumps, 2)", "key-past-end"),
        ("skb->mark = bpf_tail_call(skb, &jumps, 1)", "refused"),
        ("bpf_loop(2, again, &skb, 0)", "callback"),
    ],
)
def test_an_error_is_certain_only_outside_a_guard(tmp_path, call, kind):
    source = f"""{HEADER} PROG_ARRAY(jumps, 2); const volatile int enabled;
        struct {{ __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 1);
                 __type(key, int); __type(value, int); }} plain SEC(".maps");
        static int again(int n, void **skb) {{ bpf_tail_call(*skb, &jumps, 0); return 0; }}
        SEC("tc") int entry(struct __sk_buff *skb)
        {{
            if (enabled)
                skb->priority = bpf_get_prandom_u32();
            if (GUARD)
                {call};
            return 0;
        }}"""
    assert ("warning", kind) in kinds(audit(build(tmp_path / "a.o", source, "-DGUARD=enabled")))
    always = build(tmp_path / "b.o", source, "-DGUARD=skb->len")
    assert ("error", kind) in kinds(audit(always, status=1))


def test_fail_on_a_severity_includes_the_worse_ones(merged):
    tailcost("audit", "--fail-on", "note", merged, status=1)
    tailcost("audit", "--fail-on", "error", merged)


def test_a_crowded_array_is_not_listed_for_each_site(tmp_path):
    sizes = []
    for count in (70, 280):
        path = build(tmp_path / "crowd.o", generated.dispatchers(count))
        sizes.append([len(tailcost("audit", form, path).stdout) for form in FORMS])
    assert all(large < 4.5 * small for small, large in zip(*sizes, strict=True))
    result = audit(path)
    assert result["sites"][0]["targets"] == ["jumps[*]"]
    assert (len(result["cycles"][0]), result["longest_path"]["calls"]) == (count, count)
    assert not result["unreached"]


def test_the_longest_path_is_the_true_one():
    """On random graphs, against trying every path. Some arrays count as crowded."""

    def longest_from(path):
        onward = (longest_from([*path, to]) for to in edges[path[-1]] if to not in path)
        return max(onward, default=len(path) - 1)

    rng = random.Random(4)
    for _ in range(300):
        count = rng.randint(2, 8)
        held = {key: key for key in range(1, count) if rng.random() < 0.7}
        made, edges = [], [set() for _ in range(count)]
        for program in (0, *rng.choices(range(count), k=rng.randint(0, 10))):
            key = rng.choice([None, *range(1, count), *range(1, count)])
            slot = Slot(1 + (key is None), key, "filled", key)
            made.append(Call(program, 0, 0, Prediction("direct", "", (slot.array,)), (slot,)))
            edges[program] |= set(held) if key is None else {key}
        arrays = [ProgArray("", 9, {n: n for n in range(1, count)}, 1), ProgArray("", 9, held, 2)]
        programs = [Program("", [Function(None, "")])] * count
        graph = Graph(test="", prog_type="", programs=programs, arrays=arrays)
        found = paths.find(Unit("", graph, [], {}, {}, []), made)
        assert (found.most_calls, found.is_longest_proved) == (longest_from([0]), True)
        assert all(edge.target in edges[edge.call.program] for edge in found.longest)
        assert len(found.farthest) == max(found.depths.values())


def test_names_stay_text(merged, tmp_path):
    path, page = tmp_path / "names.o", tmp_path / "page.html"
    path.write_bytes(merged.read_bytes().replace(b"parse_ipv4", b'=<i>"\\\x1b[2J'))
    assert "\x1b" not in tailcost("audit", path).stdout
    assert sites(path)[0]["targets"].startswith("'=<i>")
    assert r'[label="=<i>\"\\\\x1b[2J"' in tailcost("audit", "--dot", path).stdout
    tailcost("report", "-o", page, path, SAMPLE)
    assert "=&lt;i&gt;" in page.read_text()
    assert "=<i>" not in page.read_text()


def test_bad_files_do_not_stop_the_others(merged, tmp_path):
    (tmp_path / "cut.o").write_bytes(merged.read_bytes()[:-100])
    (tmp_path / "empty.o").touch()
    bad = [tmp_path / "cut.o", tmp_path / "empty.o", tmp_path / "absent.o", EXAMPLE, "/bin/sh"]
    done = tailcost("audit", *bad, merged, status=2)
    assert len(done.stderr.splitlines()) == len(bad)
    assert "1 indirect" in done.stdout
    none = build(tmp_path / "none.o", f'{HEADER} LEAF("tc", leaf)')
    assert "no tail calls" in tailcost("audit", none).stdout
    tailcost("audit", "--fail-on", "nothing", merged, status=2)


def damage(data, start, size, rng):
    changed = bytearray(data)
    for _ in range(rng.randint(1, 6)):
        changed[start + rng.randrange(size)] = rng.choice([0, 1, 0x80, 0xFF, rng.randrange(256)])
    return bytes(changed)


def test_damage_anywhere_is_refused_or_audited(tmp_path):
    source = EXAMPLE.read_text().replace("bpf_tail_call(", "bpf_tail_call_static(")
    merged = build(tmp_path / "inlined.o", source)  # so that its DWARF is read too
    with merged.open("rb") as file:
        elf = ELFFile(file)
        parts = [(0, 64), (elf["e_shoff"], 64 * elf["e_shnum"])] + [
            (section["sh_offset"], section["sh_size"])
            for section in elf.iter_sections()
            if section["sh_size"]
        ]
    rng, audited = random.Random(1), 0
    for _ in range(600):
        with contextlib.suppress(UnusableError, TailcostError):
            AUDITOR.audit(objects.read("", damage(merged.read_bytes(), *rng.choice(parts), rng)))
            audited += 1
    assert 100 < audited < 550


def test_any_code_is_analysed(tmp_path):
    path = build(tmp_path / "made.o", audit_programs.source(range(3)))
    with path.open("rb") as file:
        code = ELFFile(file).get_section_by_name("tc")
    rng, audited = random.Random(2), 0
    for _ in range(120):
        data = bytearray(path.read_bytes())
        for _ in range(8):
            at = code["sh_offset"] + 8 * rng.randrange(code["sh_size"] // 8)
            fields = rng.randrange(256), rng.randrange(256), rng.randint(-9, 3), rng.randint(-9, 70)
            struct.pack_into("<BBhi", data, at, *fields)
        with contextlib.suppress(UnusableError, TailcostError):
            audited += bool(AUDITOR.audit(objects.read("", bytes(data))).calls)
    assert audited > 30


def test_spans_hold_only_true_results():
    def members(found):
        return {value for first, last, step in found for value in range(first, last + 1, step)}

    def some():
        first, step = rng.choice([0, rng.randrange(256)]), rng.choice([1, 1, 2, 3, 16])
        return spans.clip(((first, first + step * rng.choice([0, 3, 15, 40]), step),), 0, 255)

    rng = random.Random(3)
    for _ in range(3000):
        op = rng.choice([op for op in range(0, bpf.END, 0x10) if op not in (bpf.NEG, bpf.MOV)])
        a, b = some(), some()
        true = {bpf.compute(op, x, y, 8) for x in members(a) for y in members(b)}
        assert set() < members(spans.compute(op, a, b, 8)) <= true, (op, a, b)
        assert members(spans.intersect(a, b)) <= members(a) & members(b)
