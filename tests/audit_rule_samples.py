# SPDX-License-Identifier: GPL-2.0
"""For each of the kernel's rules, an object that breaks it and one that just keeps it."""

from typing import NamedTuple


class Sample(NamedTuple):
    """C text with one gap, %s, and what fills it on either side of the rule."""

    rule: str
    source: str
    bad: str
    good: str
    since: str = "5.10"  # older kernels lack something that both sides use


FILLED = "PROG_ARRAY(jumps, 2) = { .values = { leaf } };"
OPEN = "PROG_ARRAY(jumps, 2);"
BELOW = "static __noinline int below(void *ctx) { bpf_tail_call(ctx, &jumps, 0); return opaque(); }"
HELPERS = """
#define MAP(name, kind, keys, size) struct { __uint(type, BPF_MAP_TYPE_##kind); \\
    __uint(max_entries, size); __uint(key_size, keys); __uint(value_size, 4); } name SEC(".maps");
#define FRAME(size) \\
    volatile __u64 buffer[(size) / 8]; asm volatile("" :: "r"(buffer)); buffer[0] = 1
static __always_inline int opaque(void) { int result = 0; barrier_var(result); return result; }
#define ZERO(section, name) SEC(section) int name(void *ctx) { return 0; }
"""


def pair(entry):
    """An entry of this section, and in its array a program whose section is the gap."""
    return f'ZERO("%s", leaf) {FILLED} HOP("{entry}", entry, jumps, 0)'


STACK_BELOW = f"""{OPEN} {BELOW}
    SEC("tc") int entry(void *ctx) {{ FRAME(%s); return below(ctx) + buffer[0]; }}"""
STACK_TOTAL = f"""{OPEN}
    static __noinline int large(void) {{ FRAME(%s); return buffer[0]; }}
    SEC("tc") int entry(void *ctx)
    {{ FRAME(128); bpf_tail_call(ctx, &jumps, 0); return large() + buffer[0]; }}"""
# Only a helper touches the buffer, and its length varies.
PASSED_BUFFER = f"""{OPEN} {BELOW}
    SEC("tc") int entry(struct __sk_buff *skb)
    {{
        __u64 length = (skb->len & 31) + 8;
        char buffer[%s];
        barrier_var(length);
        return bpf_skb_get_tunnel_opt(skb, buffer, length) ? 2 : below(skb);
    }}"""
CALLBACK = f"""{OPEN} {BELOW}
    static int again(int n, void **ctx) {{ return %s; }}
    SEC("tc") int entry(void *ctx) {{ bpf_loop(2, again, &ctx, 0); return below(ctx); }}"""
STORAGE = f"""MAP(one, CGROUP_STORAGE, 8, 0) MAP(two, CGROUP_STORAGE, 8, 0)
    SEC("cgroup_skb/egress") int leaf(void *ctx)
    {{ return *(int *)bpf_get_local_storage(&%s, 0) & 1; }}
    {FILLED}
    SEC("cgroup_skb/egress") int entry(void *ctx)
    {{ bpf_tail_call(ctx, &jumps, 0); return *(int *)bpf_get_local_storage(&one, 0) & 1; }}"""
SITES = f"""{OPEN}
    #define X4(call) call call call call
    #define CALL bpf_tail_call_static(ctx, &jumps, 0);
    SEC("tc") int entry(void *ctx) {{ X4(X4(X4(X4(X4(CALL))))) %s return 0; }}"""

SAMPLES = {
    "no-btf": Sample("map-btf", f'{OPEN} HOP("tc", entry, jumps, 0) // %s', "-g0", ""),
    "map-type": Sample(
        "map-type", 'MAP(jumps, %s, 4, 1) HOP("tc", entry, jumps, 0)', "ARRAY", "PROG_ARRAY"
    ),
    "wide-keys": Sample(
        "array-shape", 'MAP(jumps, PROG_ARRAY, %s, 1) HOP("tc", entry, jumps, 0)', "8", "4"
    ),
    "past-end": Sample(
        "slot-past-end",
        'ZERO("tc", leaf) PROG_ARRAY(jumps, 2) = { .values = { [%s] = leaf } };',
        "2",
        "1",
    ),
    "result": Sample(
        "result",
        f'{OPEN} SEC("tc") int entry(void *ctx) {{ return bpf_tail_call(ctx, &jumps, 0) %s; }}',
        "",
        "* 0",
    ),
    "sites": Sample("direct-sites", SITES, "CALL", ""),
    "sleeper": Sample(
        "sleepable-user", f'{OPEN} HOP("lsm%s/bprm_committed_creds", entry, jumps, 0)', ".s", ""
    ),
    "subprogram": Sample(
        "subprograms",
        f"""{OPEN} static %s int length(struct __sk_buff *skb) {{ return skb->len; }}
        SEC("tc") int entry(void *ctx) {{ bpf_tail_call(ctx, &jumps, 0); return length(ctx); }}""",
        "__noinline",
        "__always_inline",
    ),
    "no-function-btf": Sample(
        "subprogram-btf",
        f'{OPEN} {BELOW} SEC("tc") int entry(void *ctx) {{ return below(ctx); }} // %s',
        "-R.BTF.ext",
        "",
    ),
    "void": Sample(
        "subprogram-result",
        f"""{OPEN} %s
        SEC("tc") int entry(void *ctx) {{ below(ctx); return 0; }}""",
        "static __noinline void below(void *ctx) { bpf_tail_call(ctx, &jumps, 0); }",
        BELOW.replace("static", "__hidden"),
    ),
    "callback": Sample("callback", CALLBACK, "below(*ctx) & 1", "0", since="5.17"),
    "below": Sample("stack-below", STACK_BELOW, "248", "224"),
    "below-32": Sample("stack-below-32", STACK_BELOW, "240", "224"),
    "passed-buffer": Sample("stack-below", PASSED_BUFFER, "256", "224", since="6.4"),
    "total": Sample("stack-total", STACK_TOTAL, "392", "384"),
    "total-32": Sample("stack-total-32", STACK_TOTAL.replace("128", "144"), "368", "352"),
    "type": Sample("same-type", pair("xdp"), "tc", "xdp"),
    "frags": Sample("same-frags", pair("xdp"), "xdp.frags", "xdp", since="5.18"),
    "sleepable": Sample("same-sleepable", pair("uprobe"), "uprobe.s", "kprobe", since="6.0"),
    "attach-type": Sample(
        "same-attach-type", pair("cgroup/bind4"), "cgroup/connect4", "cgroup/bind4"
    ),
    "devmap": Sample("same-attach-type", pair("xdp"), "xdp/devmap", "xdp"),
    "prototype": Sample(
        "same-prototype",
        pair("tp_btf/sched_wakeup_new"),
        "tp_btf/sched_switch",
        "tp_btf/sched_wakeup",
    ),
    "lsm-prototype": Sample(
        "same-prototype", pair("lsm/file_open"), "lsm/task_alloc", "lsm/file_open"
    ),
    "hook": Sample("same-hook", pair("lsm/file_open"), "lsm/file_receive", "lsm/file_open"),
    "storage": Sample("same-storage", STORAGE, "two", "one"),
    "extension": Sample(
        "no-extension",
        """SEC("freplace") int leaf(struct __sk_buff *skb) { return 0; }
        PROG_ARRAY(jumps, 2) = { .values = { %s } };""",
        "leaf",
        "",
    ),
    # Debian's kernels lack BPF_KPROBE_OVERRIDE, so they refuse the helper before the rule does.
    "override": Sample(
        "no-override",
        f"""{OPEN} SEC("kprobe") int entry(void *ctx)
        {{ %s; bpf_tail_call(ctx, &jumps, 0); return 0; }}""",
        "bpf_override_return(ctx, 0)",
        "",
    ),
}
