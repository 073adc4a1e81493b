# SPDX-License-Identifier: GPL-2.0
"""What a section's name says about the programs in it, by libbpf's conventions."""

from typing import NamedTuple

# By the name up to its first slash or dot.
_TYPES = {
    "socket_filter": "socket",
    "kprobe": "kprobe kretprobe uprobe uretprobe ksyscall kretsyscall usdt",
    "sched_cls": "tc tcx classifier netkit",
    "sched_act": "action",
    "tracepoint": "tracepoint tp",
    "raw_tracepoint": "raw_tracepoint raw_tp",
    "tracing": "tp_btf fentry fexit fmod_ret fsession iter",
    "lsm": "lsm lsm_cgroup",
    "sock_ops": "sockops",
    **{
        name: name
        for name in (
            *("xdp", "perf_event", "lwt_in", "lwt_out", "lwt_xmit", "lwt_seg6local", "sk_skb"),
            *("sk_msg", "sk_lookup", "sk_reuseport", "flow_dissector", "cgroup_skb", "netfilter"),
            *("lirc_mode2", "struct_ops", "syscall"),
        )
    },
}
_BY_PREFIX = {prefix: name for name, prefixes in _TYPES.items() for prefix in prefixes.split()}
# By how the part after "cgroup/" starts. The first match counts.
_CGROUP_TYPES = {
    "cgroup_skb": ("skb",),
    "cgroup_sock": ("sock", "post_bind"),
    "cgroup_sock_addr": ("bind", "connect", "sendmsg", "recvmsg", "getpeername", "getsockname"),
    "cgroup_sysctl": ("sysctl",),
    "cgroup_sockopt": ("getsockopt", "setsockopt"),
    "cgroup_device": ("dev",),
}
_XDP_ATTACH_TYPES = ("devmap", "cpumap")
_DIRECTIONS = ("ingress", "egress", "primary", "peer")
TYPED_POINTERS = ("tracing", "lsm", "struct_ops", "netfilter", "ext")


class Traits(NamedTuple):
    """What __bpf_prog_map_compatible() compares. The type is empty if the name does not tell."""

    type: str = ""
    has_frags: bool = False
    is_sleepable: bool = False
    hook: str = ""  # the attach type, or the function that it attaches to


def traits(section: str) -> Traits:
    head, _, rest = section.removeprefix("?").partition("/")
    prefix, *flags = head.split(".")
    prog_type, hook = _BY_PREFIX.get(prefix, ""), ""
    if prefix == "cgroup":
        matches = (name for name, starts in _CGROUP_TYPES.items() if rest.startswith(starts))
        prog_type, hook = next(matches, ""), rest
    elif prog_type in ("tracing", "lsm"):
        hook = f"{prefix}/{rest}"
    elif prog_type == "kprobe":
        hook = ".".join(flag for flag in flags if flag != "s")
    elif prog_type == "xdp":
        hook = rest if rest in _XDP_ATTACH_TYPES else ""
    elif prefix in ("tc", "tcx", "netkit", "cgroup_skb") and rest in _DIRECTIONS:
        hook = rest
    if prog_type == "raw_tracepoint" and "w" in flags:
        prog_type += "_writable"
    return Traits(prog_type, "frags" in flags, "s" in flags, hook)
