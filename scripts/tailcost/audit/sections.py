# SPDX-License-Identifier: GPL-2.0
"""What a section's name says about the programs in it, by libbpf's conventions."""

from typing import NamedTuple

TYPED_POINTERS = ("tracing", "lsm", "struct_ops", "netfilter", "ext")


class Traits(NamedTuple):
    """What the programs of one array must agree in: see __bpf_prog_map_compatible().

    What the input does not tell is None, or empty for the type and the hook.
    """

    type: str = ""
    has_frags: bool | None = False
    is_sleepable: bool | None = False
    attach_type: str | None = None  # expected_attach_type; empty if the loader gives none
    hook: str = ""  # the function or tracepoint that the verifier checks it against


def _table(text: str) -> dict[str, tuple[str, str]]:
    """Read rows of a program type, an attach type or "-", and the section names for them."""
    rows = (line.split() for line in text.strip().splitlines())
    return {name: (row[0], row[1].strip("-")) for row in rows for name in row[2:]}


_SECTIONS = _table("""
    socket_filter           -                       socket
    kprobe                  -                       kprobe kretprobe uprobe uretprobe
    kprobe                  -                       ksyscall kretsyscall usdt
    kprobe                  trace_kprobe_multi      kprobe.multi kretprobe.multi
    kprobe                  trace_kprobe_session    kprobe.session
    kprobe                  trace_uprobe_multi      uprobe.multi uretprobe.multi
    kprobe                  trace_uprobe_session    uprobe.session
    sched_cls               -                       tc classifier tcx netkit
    sched_cls               tcx_ingress             tc/ingress tcx/ingress
    sched_cls               tcx_egress              tc/egress tcx/egress
    sched_cls               netkit_primary          netkit/primary
    sched_cls               netkit_peer             netkit/peer
    sched_act               -                       action
    xdp                     xdp                     xdp
    xdp                     xdp_devmap              xdp/devmap
    xdp                     xdp_cpumap              xdp/cpumap
    tracepoint              -                       tracepoint tp
    raw_tracepoint          -                       raw_tracepoint raw_tp
    raw_tracepoint_writable -                       raw_tracepoint.w raw_tp.w
    perf_event              -                       perf_event
    tracing                 trace_raw_tp            tp_btf
    tracing                 trace_fentry            fentry
    tracing                 trace_fexit             fexit
    tracing                 trace_fsession          fsession
    tracing                 modify_return           fmod_ret
    tracing                 trace_iter              iter
    lsm                     lsm_mac                 lsm
    lsm                     lsm_cgroup              lsm_cgroup
    ext                     -                       freplace
    struct_ops              -                       struct_ops
    syscall                 -                       syscall
    lwt_in                  -                       lwt_in
    lwt_out                 -                       lwt_out
    lwt_xmit                -                       lwt_xmit
    lwt_seg6local           -                       lwt_seg6local
    sock_ops                cgroup_sock_ops         sockops
    sk_skb                  -                       sk_skb
    sk_skb                  sk_skb_stream_parser    sk_skb/stream_parser
    sk_skb                  sk_skb_stream_verdict   sk_skb/stream_verdict
    sk_skb                  sk_skb_verdict          sk_skb/verdict
    sk_msg                  sk_msg_verdict          sk_msg
    sk_lookup               sk_lookup               sk_lookup
    sk_reuseport            sk_reuseport_select     sk_reuseport
    sk_reuseport   sk_reuseport_select_or_migrate   sk_reuseport/migrate
    flow_dissector          flow_dissector          flow_dissector
    netfilter               netfilter               netfilter
    lirc_mode2              lirc_mode2              lirc_mode2
    cgroup_skb              cgroup_inet_ingress     cgroup_skb cgroup_skb/ingress cgroup/skb
    cgroup_skb              cgroup_inet_egress      cgroup_skb/egress
    cgroup_sock             cgroup_inet_sock_create cgroup/sock cgroup/sock_create
    cgroup_sock            cgroup_inet_sock_release cgroup/sock_release
    cgroup_sock             cgroup_inet4_post_bind  cgroup/post_bind4
    cgroup_sock             cgroup_inet6_post_bind  cgroup/post_bind6
    cgroup_sysctl           cgroup_sysctl           cgroup/sysctl
    cgroup_sockopt          cgroup_getsockopt       cgroup/getsockopt
    cgroup_sockopt          cgroup_setsockopt       cgroup/setsockopt
    cgroup_device           cgroup_device           cgroup/dev
""")
for _call in ("bind", "connect", "getpeername", "getsockname", "sendmsg", "recvmsg"):
    _ip = "udp" if _call.endswith("msg") else "inet"
    for _suffix, _family in (("4", f"{_ip}4"), ("6", f"{_ip}6"), ("_unix", "unix")):
        _SECTIONS[f"cgroup/{_call}{_suffix}"] = "cgroup_sock_addr", f"cgroup_{_family}_{_call}"

# The loader picks the attach type of these: by what the kernel offers, or by its own convention.
_UNSETTLED = ("usdt", "tcx", "netkit", "cgroup_skb", "struct_ops", "freplace")
# What the kernel calls the hook of such a section.
_HOOK_PREFIXES = {"lsm": "bpf_lsm_", "lsm_cgroup": "bpf_lsm_", "iter": "bpf_iter_"}


def traits(section: str) -> Traits:
    head, _, rest = section.removeprefix("?").partition("/")
    words = head.split(".")
    prefix = ".".join(word for word in words if word not in ("s", "frags"))
    name = next((each for each in (f"{prefix}/{rest}", prefix) if each in _SECTIONS), None)
    if name is None:
        return Traits(has_frags=None, is_sleepable=None)
    prog_type, attach_type = _SECTIONS[name]
    has_hook = prog_type in ("tracing", "lsm") and rest
    return Traits(
        prog_type,
        has_frags="frags" in words,
        is_sleepable="s" in words or prog_type == "syscall",
        attach_type=None if name in _UNSETTLED else attach_type,
        hook=_HOOK_PREFIXES.get(prefix, "") + rest if has_hook else "",
    )
