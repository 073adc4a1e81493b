# SPDX-License-Identifier: GPL-2.0
"""What the verifier knows after a helper's call. Helpers go by their numbers in <linux/bpf.h>."""

from functools import cache
from typing import NamedTuple

from tailcost.audit import code
from tailcost.audit.flow import spans, values
from tailcost.audit.flow.values import Area, From, Provenance, Ptr, Value
from tailcost.results import bpf

MAP_LOOKUP_ELEM, OVERRIDE_RETURN = 1, 58
KEY_SIZE, VALUE_SIZE = -1, -2


class Buffer(NamedTuple):
    """Memory that a helper reads or fills."""

    pointer: int  # a register
    size: int  # a register, or a size of the map in r1
    is_filled: bool = False


# A helper that is not here may write through any of its arguments, as far as the frame goes.
BUFFERS: dict[int, tuple[Buffer, ...]] = {
    MAP_LOOKUP_ELEM: (Buffer(2, KEY_SIZE),),
    2: (Buffer(2, KEY_SIZE), Buffer(3, VALUE_SIZE)),  # map_update_elem
    3: (Buffer(2, KEY_SIZE),),  # map_delete_elem
    4: (Buffer(1, 2, is_filled=True),),  # probe_read
    5: (),  # ktime_get_ns
    6: (Buffer(1, 2),),  # trace_printk
    7: (),  # get_prandom_u32
    8: (),  # get_smp_processor_id
    9: (Buffer(3, 4),),  # skb_store_bytes
    bpf.FUNC_TAIL_CALL: (),
    14: (),  # get_current_pid_tgid
    16: (Buffer(1, 2, is_filled=True),),  # get_current_comm
    25: (Buffer(4, 5),),  # perf_event_output
    26: (Buffer(3, 4, is_filled=True),),  # skb_load_bytes
    28: (Buffer(1, 2), Buffer(3, 4)),  # csum_diff
    45: (Buffer(1, 2, is_filled=True),),  # probe_read_str
    68: (Buffer(3, 4, is_filled=True),),  # skb_load_bytes_relative
    69: (Buffer(2, 3),),  # fib_lookup
    112: (Buffer(1, 2, is_filled=True),),  # probe_read_user
    113: (Buffer(1, 2, is_filled=True),),  # probe_read_kernel
    114: (Buffer(1, 2, is_filled=True),),  # probe_read_user_str
    115: (Buffer(1, 2, is_filled=True),),  # probe_read_kernel_str
    130: (Buffer(2, 3),),  # ringbuf_output
    189: (Buffer(3, 4, is_filled=True),),  # xdp_load_bytes
    190: (Buffer(3, 4),),  # xdp_store_bytes
}

# For r1 to r4, the helpers that take memory in it, going by the kernel's bpf_func_proto tables.
_TAKE_MEMORY = {
    1: "4 6 16 28 45 105 106 112-115 148 149 165 167 176 177 179 182 191 197 199-207",
    2: "1-3 20 21 29 30 36 56 64 67 69 84 85 87-89 99-104 110 119 126 127 130 141-143 147 150 152"
    " 161 166 184 193 195 204-207",
    3: "2 9 26 28 53 55 66 68 70-74 76 82 107 120 145 149 156 163 177 183 189 190 201 202 210",
    4: "25 49 57 100 105 106 110 111 121 126 165 179 197 198",
}

NOT_NULL = spans.between(1, bpf.U64)
_LENGTH_OR_ERRNO = spans.between(bpf.U64 - 4094, bpf.U64) + spans.between(0, 1)
# Where the verifier bounds the result: see do_refine_retval_range().
_RESULTS = {
    8: spans.between(0, 1),  # get_smp_processor_id, given that there can be two CPUs
    45: _LENGTH_OR_ERRNO,  # probe_read_str
    67: _LENGTH_OR_ERRNO,  # get_stack
    81: NOT_NULL,  # get_local_storage
    114: _LENGTH_OR_ERRNO,  # probe_read_user_str
    115: _LENGTH_OR_ERRNO,  # probe_read_kernel_str
    141: _LENGTH_OR_ERRNO,  # get_task_stack
    154: NOT_NULL,  # this_cpu_ptr
    158: NOT_NULL,  # get_current_task_btf
    175: NOT_NULL,  # task_pt_regs
    186: spans.of([0]),  # get_retval
}

RESULT = Provenance(From.RUN_TIME, "the result of a helper")


@cache
def memory_arguments(helper: int | None) -> list[int]:
    """Return the registers through which a helper reads or writes memory."""
    return [
        register
        for register, listed in _TAKE_MEMORY.items()
        for first, _, last in (each.partition("-") for each in listed.split())
        if helper in range(int(first), int(last or first) + 1)
    ]


def result(helper: int | None, shape: code.MapShape | None) -> Value:
    """Return r0 after a call. The helper is None for a kfunc, whose result may never be NULL."""
    if helper == MAP_LOOKUP_ELEM:
        name = f"the map {shape.name}" if shape else "a map"
        # The verifier reads a frozen array as it reads .rodata.
        if shape and shape.type == code.MAP_TYPE_ARRAY and shape.flags & code.F_RDONLY_PROG:
            return Ptr(Area.CONSTANTS, 0, name)
        found = values.unknown(Provenance(From.LOOKUP, f"a lookup in {name}"))
        # Linux 7.3 knows that a constant index into an array does not fail, and 6.12 does not.
        if not shape or shape.type in (0, code.MAP_TYPE_ARRAY, code.MAP_TYPE_PERCPU_ARRAY):
            return found._replace(open=NOT_NULL)
        return found
    anything = values.unknown(RESULT)
    if helper is None:
        return anything._replace(open=NOT_NULL)
    return anything._replace(open=_RESULTS.get(helper, anything.open))
