# SPDX-License-Identifier: GPL-2.0
"""Applies one instruction to a state, as the verifier would."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from tailcost.audit.code import Body, MapShape
from tailcost.audit.flow import alu, helpers, spans, stack, values
from tailcost.audit.flow.state import Doubt, PathState
from tailcost.audit.flow.values import (
    Area,
    From,
    Maps,
    Number,
    Provenance,
    Ptr,
    Scalar,
    Value,
)
from tailcost.results import bpf

_ARITHMETIC = {bpf.ADD, bpf.SUB, bpf.MUL, bpf.DIV, bpf.MOD, bpf.OR, bpf.AND, bpf.XOR}
_ARITHMETIC |= {bpf.LSH, bpf.RSH, bpf.ARSH}

FROM_CONTEXT = Provenance(From.RUN_TIME, "read from the context")
FROM_PACKET = Provenance(From.RUN_TIME, "read from the packet")
FROM_MEMORY = Provenance(From.RUN_TIME, "read from memory")
PASSED = Provenance(
    From.UNCLEAR, "whether the verifier keeps a stack slot whose address was passed on"
)
REWRITTEN = Provenance(From.UNCLEAR, "what the verifier makes of an unusual instruction")
# The end of a packet cannot be told from a number without the program's type. These offsets and
# sizes are where xdp_md, __sk_buff, sk_msg_md, bpf_sockopt and bpf_sock_ops have it.
PACKET_END_FIELDS = {(4, 4), (80, 4), (8, 8), (16, 8), (192, 8)}
PACKET_END = FROM_CONTEXT._replace(at=1)
PAST_PACKET_END = Provenance(From.UNCLEAR, "whether the verifier recalls an earlier bounds check")


def _unlinked(value: Number) -> Number:
    """Loosen the link of a result that only some kernels link to its operand."""
    if isinstance(value, Scalar) and value.link:
        return value._replace(link=value.link.loosened())
    return value


def _after_bounds_check(value: Scalar, op: int, other: Number) -> Scalar:
    """Claim nothing more of a pointer that was found to lie at or past the packet's end.

    The verifier marks it in mark_pkt_end(), and follows only one branch of a second such check.
    """
    if op in (bpf.JGT, bpf.JGE) and isinstance(other, Scalar) and other.origin == PACKET_END:
        return value._replace(open=(), origin=PAST_PACKET_END)
    return value


@dataclass
class Interpreter:
    """Runs the instructions of one function."""

    body: Body
    number: int  # of the function in its program
    maps: Mapping[int, MapShape]
    touch: Callable[[PathState, int], None]  # is told each address on the stack that is used
    is_kept: Callable[[int], bool]  # whether the walk keeps that address for a pointer to read
    has_typed_pointers: bool  # which the verifier may trust not to be NULL

    def __post_init__(self) -> None:
        self._forks = itertools.count(self.number << 32 | 1)

    def _ident(self, index: int) -> int:
        return (self.number << 32 | index) + 1

    def _copy_of(self, state: PathState, register: int, index: int, bits: int) -> Value:
        """Copy a register. The verifier links the copy to it only if all of the value fits."""
        value = state.regs[register]
        if isinstance(value, Scalar):
            value = state.regs[register] = state.share(value, self._ident(index))
        if value is not None and bits == 64:
            return value
        whole = values.as_number(value)
        part = alu.truncate(whole, bits)
        if isinstance(whole, Scalar) and isinstance(part, Scalar) and part is not whole:
            may_fit = whole.link and not spans.clip(whole.open, 1 << bits, bpf.U64)
            part = (
                part._replace(link=whole.link._replace(is_exact=False))
                if may_fit and whole.link
                else part
            )
        return values.derived(part, whole)

    def _operand(self, state: PathState, index: int, insn: bpf.BpfInsn) -> Value | None:
        if insn.code & bpf.X:
            return state.regs[insn.src]
        return self.body.operands.get(index, insn.imm & bpf.U64)

    def _move(self, state: PathState, index: int, insn: bpf.BpfInsn, bits: int) -> Value:
        if not insn.code & bpf.X:
            return alu.truncate(values.as_number(self._operand(state, index, insn)), bits)
        if not insn.off:
            return self._copy_of(state, insn.src, index, bits)
        if insn.off in (8, 16, 32):
            source = values.as_number(self._copy_of(state, insn.src, index, 64))
            return values.derived(_unlinked(alu.sign_extend(source, insn.off, bits)), source)
        return values.unclear(REWRITTEN)

    def _swap(self, value: Number, insn: bpf.BpfInsn) -> Number:
        if insn.imm not in (16, 32, 64):
            return values.unclear(REWRITTEN)
        to_big = bool(insn.code & bpf.X)
        swaps = insn.code & 7 == bpf.ALU64 or to_big != self.body.big_endian

        def swap(number: int) -> int:
            return int.from_bytes(number.to_bytes(insn.imm // 8), "little") if swaps else number

        return alu.permute(value, swap, insn.imm)

    def _arithmetic(self, state: PathState, index: int, insn: bpf.BpfInsn, bits: int) -> Value:
        op, left, right = insn.code & 0xF0, state.regs[insn.dst], self._operand(state, index, insn)
        if op == bpf.END:
            return self._swap(values.as_number(left), insn)
        if op == bpf.NEG:
            return alu.permute(values.as_number(left), lambda x: -x % (1 << bits), bits)
        if op == bpf.ADD and isinstance(right, Ptr):
            left, right = right, left
        if isinstance(left, Ptr) and op in (bpf.ADD, bpf.SUB) and bits == 64:
            if values.ANYTHING in (left, right):
                return values.ANYTHING
            if not isinstance(right, Ptr):
                offset = alu.compute(op, left.offset, values.as_number(right), bits)
                return Ptr(left.area, offset, *left[2:])
        a, b = values.as_number(left), values.as_number(right)
        if op not in _ARITHMETIC:
            return values.unclear(REWRITTEN)
        if insn.off:  # signed, which differs only for negative operands
            half = (1 << bits - 1) - 1
            x, y = (values.as_scalar(alu.truncate(each, bits)) for each in (a, b))
            open_ = spans.compute(
                op, spans.clip(x.open, 0, half), spans.clip(y.open, 0, half), bits
            )
            return values.unclear(alu.UNTRACKED if x.mask == 0 else x.origin)._replace(open=open_)
        result = alu.compute(op, a, b, bits)
        if isinstance(result, int):
            return result
        if insn.code & bpf.X and insn.src == insn.dst and isinstance(a, Scalar):
            same = alu.truncate(a, bits)
            open_ = values.as_scalar(same).open
            return result._replace(open=spans.mapped(open_, lambda x: bpf.compute(op, x, x, bits)))
        if result.origin.kind is From.SETTING:
            result = result._replace(origin=result.origin._replace(at=self._ident(index)))
        if op in (bpf.ADD, bpf.SUB) and isinstance(a, Scalar) and a.link:
            # The verifier follows "copy += constant": 98d7ca374ba4, in Linux 6.11.
            link = a.link.loosened()
            if isinstance(b, int) and a.link.ident:
                delta = bpf.signed(b, bits) if op == bpf.ADD else -bpf.signed(b, bits)
                link = a.link._replace(delta=a.link.delta + delta, is_exact=False)
            result = result._replace(link=link)
        return result

    def _read(self, state: PathState, base: Value | None, off: int, size: int) -> Value:
        bits = 8 * size
        if not isinstance(base, Ptr):
            origin = base.origin if isinstance(base, Scalar) else FROM_MEMORY
            if origin.kind is From.LOOKUP:
                origin = Provenance(
                    From.RUN_TIME, origin.text.replace("a lookup in", "read from", 1)
                )
            elif origin.kind in (From.CONTEXT, From.ARGUMENT) and (off, size) in PACKET_END_FIELDS:
                origin = PACKET_END
            else:
                origin = FROM_CONTEXT if origin.kind is From.CONTEXT else FROM_MEMORY
            value = values.unknown(origin, bits)
            # It may be a pointer that the verifier trusts, as the sk of bpf_sock_addr is.
            if size == 8 and (self.has_typed_pointers or origin.text == FROM_CONTEXT.text):
                return value._replace(open=helpers.NOT_NULL)
            return value
        offset = alu.compute(bpf.ADD, base.offset, off & bpf.U64, 64)
        if base.area is Area.STACK and isinstance(offset, int):
            self.touch(state, offset)
            return stack.load(state.stack, offset, size, self.body.big_endian)
        if base.area is Area.STACK and isinstance(offset, Scalar):
            self._touch_at(state, offset)
            return stack.load_somewhere(state.stack, offset, size)
        if base.area is Area.DATA:
            return values.unknown(Provenance(From.VARIABLE, f"read from {base.name}"), bits)
        if base.area is Area.CONSTANTS:
            if isinstance(offset, int) and len(content := base.content[offset:][:size]) == size:
                return int.from_bytes(content, "big" if self.body.big_endian else "little")
            if isinstance(offset, Scalar) and spans.several(offset.open):
                text = f"read from {base.name} at an index that varies"
                return values.unknown(Provenance(From.RUN_TIME, text), bits)
            at = -offset if isinstance(offset, int) else next(self._forks)
            return values.unclear(Provenance(From.SETTING, f"the value of {base.name}", at), bits)
        if base.area is Area.JUMP_TABLE:
            table = dict(zip(itertools.count(0, bpf.SIZE), base.targets))
            picks = spans.samples(values.as_scalar(offset).open)
            open_ = spans.of(table[pick] for pick in picks if pick in table)
            return values.unclear(values.PATHS)._replace(open=open_, actual=frozenset(base.targets))
        return values.ANYTHING

    def _load(self, state: PathState, index: int, insn: bpf.BpfInsn) -> None:
        base = state.regs[insn.src]
        value = self._read(state, base, insn.off, insn.size)
        if isinstance(base, Ptr) and base.area is Area.STACK and isinstance(base.offset, int):
            if insn.src != bpf.FP and not self.is_kept(base.offset + insn.off):
                value = values.ANYTHING
            elif isinstance(value, Scalar):
                value = self._fill(state, index, base.offset + insn.off, value)
        if insn.code & 0xE0 == bpf.MEMSX:
            extended = alu.sign_extend(values.as_number(value), 8 * insn.size, 64)
            value = values.derived(_unlinked(extended), value)
        state.regs[insn.dst] = value

    def _fill(self, state: PathState, index: int, address: int, value: Scalar) -> Value:
        """Link a register to the spill that fills it. Only loosely, since Linux 6.12 does not."""
        if value.link and value.link.ident:
            return value
        word = state.stack.get(address)
        if not word or word[0].start or word[0].value is not value:
            return value
        shared = state.share(value, self._ident(index))
        if isinstance(shared, Scalar) and shared.link:
            shared = shared._replace(link=shared.link._replace(is_exact=False))
        state.stack[address] = (word[0]._replace(value=shared), *word[1:])
        return shared

    def _spoil(
        self, state: PathState, pointer: Value | None, size: int | None, why: Provenance
    ) -> None:
        """Weaken stack bytes that may have been written. No size means up to the frame's end."""
        if not isinstance(pointer, Ptr) or pointer.area not in (Area.STACK, Area.ANY):
            return
        low, high = 0, bpf.U64
        if pointer.area is Area.STACK:
            low, high = values.as_scalar(pointer.offset)[:2]
            high = high | stack.FRAME - 1 if size is None else high + size - 1
        stack.change(state.stack, low, high, lambda value: values.weaken(value, why))

    def _store(self, state: PathState, index: int, insn: bpf.BpfInsn) -> None:
        base = state.regs[insn.dst]
        if not isinstance(base, Ptr) or base.area not in (Area.STACK, Area.ANY):
            return
        offset = alu.compute(bpf.ADD, base.offset, insn.off & bpf.U64, 64)
        value: Value = insn.imm & bpf.U64
        if insn.code & 7 == bpf.STX:
            value = self._copy_of(state, insn.src, index, 8 * insn.size)
        if base.area is Area.STACK and isinstance(offset, int):
            self.touch(state, offset)
            if offset % stack.WORD and insn.code & 7 == bpf.STX:
                # Only a register that is zero in all its bits counts as zero.
                whole = values.as_number(state.regs[insn.src])
                value = values.weaken(0, stack.ZEROS) if value == 0 and whole != 0 else value
            stack.store(state.stack, offset, insn.size, value)
        elif base.area is Area.STACK and spans.several(values.as_scalar(offset).open):
            self._touch_at(state, offset)
            self._spoil(state, base._replace(offset=offset), insn.size, PASSED)
        else:
            # The verifier may know the address, and then it tracks the store.
            low, high = values.as_scalar(offset)[:2] if base.area is Area.STACK else (0, bpf.U64)
            for top in state.frame_pointers:
                stack.mix_in(
                    state.stack, max(low, top - stack.MAX_DEPTH), min(high, top - 1), value
                )

    def _atomic(self, state: PathState, index: int, insn: bpf.BpfInsn) -> None:
        if insn.imm == bpf.LOAD_ACQ:
            self._load(state, index, insn)
        elif insn.imm == bpf.STORE_REL:
            self._store(state, index, insn)
        else:
            base = state.regs[insn.dst]
            old = values.weaken(self._read(state, base, insn.off, insn.size), REWRITTEN)
            if isinstance(base, Ptr):
                offset = alu.compute(bpf.ADD, base.offset, insn.off & bpf.U64, 64)
                self._spoil(state, base._replace(offset=offset), insn.size, REWRITTEN)
            if insn.imm & bpf.FETCH:
                state.regs[0 if insn.imm == bpf.CMPXCHG else insn.src] = old

    def _pass_buffer(
        self, state: PathState, buffer: helpers.Buffer, shape: MapShape | None
    ) -> None:
        pointer = state.regs[buffer.pointer]
        size: Value | None = None
        if buffer.size >= 0:
            size = state.regs[buffer.size]
        elif shape:
            size = shape.key_size if buffer.size == helpers.KEY_SIZE else shape.value_size
        if not isinstance(size, int) or not 0 < size <= stack.MAX_DEPTH:
            size = None
        address = (
            pointer.offset if isinstance(pointer, Ptr) and pointer.area is Area.STACK else None
        )
        if size and isinstance(address, int) and buffer.is_filled:
            stack.overwrite(state.stack, address, size)
            return
        # Linux 6.12 forgets even what a helper only reads, and 7.3 does not.
        self._spoil(state, pointer, size, PASSED)

    def touch_arguments(self, state: PathState, registers: Iterable[int]) -> None:
        """Count the stack that these registers point into as used, as the callee may use it."""
        for pointer in (state.regs[register] for register in registers):
            if isinstance(pointer, Ptr) and pointer.area is Area.STACK:
                self._touch_at(state, pointer.offset)

    def _touch_at(self, state: PathState, address: Number) -> None:
        """Where the address varies, the verifier counts the lowest that it cannot rule out."""
        if possible := values.as_scalar(address).open:
            self.touch(state, min(first for first, _, _ in possible))

    def call_unseen(self, state: PathState, result: Value) -> None:
        """Call code that the walk does not follow, and that may write through its arguments."""
        arguments = [each for each in state.regs[1:6] if isinstance(each, Ptr)]
        if any(each.area is Area.FUNCTION for each in arguments):
            # The verifier follows the callback, which may write through any pointer that it finds.
            for top in state.frame_pointers:
                stack.mix_in(state.stack, top - stack.MAX_DEPTH, top - 1, 0)
        for each in arguments:
            self._spoil(state, each, None, PASSED)
        state.regs[:6] = [result, None, None, None, None, None]

    def _call_helper(self, state: PathState, index: int, insn: bpf.BpfInsn) -> None:
        is_named = insn.src == 0 and (insn.is_tail_call or not self.body.is_rewritten)
        helper = insn.imm if is_named else None
        first = state.regs[1]
        is_one_map = isinstance(first, Maps) and len(first.ids) == 1
        shape = self.maps.get(min(first.ids)) if isinstance(first, Maps) and is_one_map else None
        if kfunc := self.body.kfuncs.get(index):
            self.touch_arguments(state, range(1, kfunc.argument_count + 1))
        else:
            self.touch_arguments(state, helpers.memory_arguments(helper))
        if helper in helpers.BUFFERS:
            for buffer in helpers.BUFFERS[helper]:
                self._pass_buffer(state, buffer, shape)
            state.regs[1:6] = [None] * 5
        self.call_unseen(state, helpers.result(helper, shape))

    def step(self, state: PathState, index: int, insn: bpf.BpfInsn) -> None:
        """Apply any instruction but a jump, an exit or a call of a subprogram."""
        group = insn.code & 7
        bits = 32 if group == bpf.ALU else 64
        if group in (bpf.ALU64, bpf.ALU) and insn.code & 0xF0 == bpf.MOV:
            state.regs[insn.dst] = self._move(state, index, insn, bits)
        elif group in (bpf.ALU64, bpf.ALU):
            if insn.code & bpf.X and isinstance(state.regs[insn.src], Scalar):
                self._copy_of(state, insn.src, index, 64)
            operands = state.regs[insn.dst], self._operand(state, index, insn)
            result = self._arithmetic(state, index, insn, bits)
            state.regs[insn.dst] = values.derived(result, *operands)
        elif group == bpf.LDX:
            self._load(state, index, insn)
        elif group in (bpf.ST, bpf.STX):
            if insn.code & 0xE0 != bpf.ATOMIC:
                self._store(state, index, insn)
            elif group == bpf.STX:  # as BPF_ST, it is the kernel's speculation barrier
                self._atomic(state, index, insn)
        elif insn.code == bpf.LD_IMM64:
            upper = self.body.insns[index + 1].imm if index + 1 < len(self.body) else 0
            constant = (upper << 32 | insn.imm & bpf.U32) & bpf.U64
            state.regs[insn.dst] = self.body.operands.get(index, constant)
        elif group == bpf.LD and insn.code:
            state.regs[:6] = [values.unknown(FROM_PACKET), None, None, None, None, None]
        elif group != bpf.LD:
            self._call_helper(state, index, insn)

    def _fork(
        self, index: int, branches: list[tuple[int, PathState, bool]], *cause: Number
    ) -> None:
        """Note a doubt on each branch that the verifier may not follow."""
        if all(is_sure for _, _, is_sure in branches):
            return
        origin, fork = values.PATHS, 0
        for operand in cause:
            if isinstance(operand, Scalar):
                origin = values.blamed(origin, operand.origin)
                origin = operand.origin if origin is values.PATHS else origin
        if len(branches) == 2 and not any(is_sure for _, _, is_sure in branches):
            fork = next(self._forks)
        reasons = tuple(each.origin if isinstance(each, Scalar) else each for each in cause)
        for target, state, is_sure in branches:
            if not is_sure and len(branches) > 1:
                state.doubt(Doubt((self._ident(index), target, *reasons), origin, fork))

    def jump_by_table(
        self, state: PathState, index: int, insn: bpf.BpfInsn, targets: list[int]
    ) -> list[tuple[int, PathState]]:
        address = values.as_scalar(values.as_number(state.regs[insn.dst]))
        branches = [
            (target, state.copy(), bool(spans.clip(address.open, target, target)))
            for target in targets
            if self.body.is_rewritten or target in (address.actual or targets)
        ]
        self._fork(index, branches, address)
        return [branch[:2] for branch in branches]

    def branch(
        self, state: PathState, index: int, insn: bpf.BpfInsn
    ) -> list[tuple[int, PathState]]:
        """Return each instruction that a conditional jump may lead to, with the state there."""
        op, bits = insn.code & 0xF0, 32 if insn.code & 7 == bpf.JMP32 else 64
        taken = index + 1 + insn.off
        if op not in alu.OPPOSITE:  # may_goto
            return [(taken, state.copy()), (index + 1, state)]
        left, right = state.regs[insn.dst], self._operand(state, index, insn)
        a, b = values.as_number(left), values.as_number(right)
        if isinstance(a, int) and isinstance(b, int):
            return [(taken if alu.holds(op, a, b, bits) else index + 1, state)]
        related = False
        if isinstance(a, Scalar) and isinstance(b, Scalar):
            related = insn.dst == insn.src or bool(a.link and b.link and a.link.kin & b.link.kin)
        branches = []
        for target, condition in ((taken, op), (index + 1, alu.OPPOSITE[op])):
            x = alu.narrow(a, condition, b, bits)
            y = alu.narrow(b, alu.MIRRORED[condition], a, bits)
            if x is None or y is None:
                continue
            is_sure = bool(x.open and y.open) and not related
            if bits == 64:
                x = _after_bounds_check(x, condition, b)
                y = _after_bounds_check(y, alu.MIRRORED[condition], a)
            fork = state.copy() if condition == op else state
            for register, old, new in ((insn.dst, left, x), (insn.src, right, y)):
                if isinstance(old, Scalar) and (register == insn.dst or insn.code & bpf.X):
                    fork.learn(register, new._replace(open=()) if related else new, op == bpf.JSET)
            branches.append((target, fork, is_sure))
        self._fork(index, branches, a, b)
        return [branch[:2] for branch in branches]
