# SPDX-License-Identifier: GPL-2.0
"""Random programs with one tail call each, made to be hard to judge. All of them load."""

import random
import struct

MAX_ENTRIES = 8
HEADER = f"""
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#define ARRAY(name, kind, size) \\
    struct {{ __uint(type, kind); __uint(max_entries, size); \\
              __type(key, __u32); __type(value, __u32); }} name SEC(".maps")
ARRAY(first, BPF_MAP_TYPE_PROG_ARRAY, {MAX_ENTRIES});
ARRAY(second, BPF_MAP_TYPE_PROG_ARRAY, {MAX_ENTRIES});
ARRAY(table, BPF_MAP_TYPE_HASH, 4);
const volatile __u32 setting = 2;
__u32 variable = 1;
char LICENSE[] SEC("license") = "GPL";
"""
ADD, SUB, MUL, DIV, OR, AND, LSH, RSH, NEG, MOD, XOR, MOV, ARSH, END = range(0, 0xE0, 0x10)
COMPARISONS = [0x10, 0x50] * 3 + [0x20, 0x30, 0x40, 0x60, 0x70, 0xA0, 0xB0, 0xC0, 0xD0]
SIZES = {4: 0x00, 2: 0x08, 1: 0x10, 8: 0x18}
SCALARS = (7, 8, 9)  # r6 holds the context
MAP_SLOT, COUNTER_SLOT = -32, -40


def insn(code, dst=0, src=0, off=0, imm=0):
    """Older assemblers lack some instructions, so all are spelled as numbers."""
    [word] = struct.unpack("<Q", struct.pack("<BBhi", code, src << 4 | dst, off, imm))
    return [f".8byte {word:#x}"]


def address(register, name):
    return [f"r{register} = {name} ll", ""]  # one line for each 8 bytes


def copy(dst, src):
    return insn(0xBF, dst, src)


def constant(dst, value):
    return insn(0xB7, dst, imm=value)


def stack_address(dst, offset):
    return copy(dst, 10) + insn(0x07, dst, imm=offset)


def skip(code):
    return insn(0x05, off=len(code)) + code


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.name = f"g{seed}"
        self.functions = []
        self.in_function = self.in_loop = False
        self.registers = SCALARS[: self.random.randint(1, 3)]

    def register(self):
        return self.random.choice(self.registers)

    def number(self):
        unusual = [7, 8, 255, 256, -1, -2, 0x7FFFFFFF, -0x80000000]
        return self.random.choice([0, 1, 2, 3] * 6 + unusual)

    def slot(self):
        size = self.random.choice([8, 8, 4, 4, 4, 2, 1])
        return size, -self.random.choice([8, 16]) + self.random.choice([0, 0, 8 - size])

    def input(self):
        dst = self.register()
        return self.random.choice(
            [
                insn(0x61, dst, 6, 8),  # skb->mark
                insn(0x71, dst, 6, 48),  # a byte of skb->cb
                insn(0x85, imm=7) + copy(dst, 0),  # get_prandom_u32
                insn(0x85, imm=7) + insn(0xBC, dst, 0),
                address(1, "variable") + insn(0x61, dst, 1),
            ]
        )

    def setting(self):
        return address(1, "setting") + insn(0x61, self.register(), 1)

    def assign(self):
        group, dst = self.random.choice([4, 7]), self.register()
        if self.random.random() < 0.6:
            return insn(MOV | group, dst, imm=self.number())
        return insn(MOV | 8 | group, dst, self.register(), self.random.choice([0] * 6 + [8, 16]))

    def arithmetic(self):
        group, dst = self.random.choice([4, 7]), self.register()
        op = self.random.choice([ADD, AND] * 3 + [*range(0, MOV, 0x10), ARSH, END])
        if op == END:
            return insn(END | 4 | self.random.choice([0, 8]), dst, imm=self.random.choice([16, 32]))
        if op == NEG:
            return insn(NEG | group, dst)
        if self.random.random() < 0.3:
            return insn(op | 8 | group, dst, self.register())
        if op in (LSH, RSH, ARSH):
            return insn(op | group, dst, imm=self.random.choice([1, 2, 8, 31]))
        return insn(op | group, dst, imm=self.number() or 1)

    def store(self):
        size, offset = self.slot()
        if self.random.random() < 0.3:
            return insn(0x62 | SIZES[size], 10, off=offset, imm=self.number())
        return insn(0x63 | SIZES[size], 10, self.register(), offset)

    def load(self):
        size, offset = self.slot()
        return insn(0x61 | SIZES[size], self.register(), 10, offset)

    def round_trip(self):
        size, offset = self.slot()
        stored = insn(0x63 | SIZES[size], 10, self.register(), offset)
        between = self.block(0) if self.random.random() < 0.4 else []
        return stored + between + insn(0x61 | SIZES[size], self.register(), 10, offset)

    def helper(self):
        offset = self.random.choice([-4, -8, -12, -16])
        if self.random.random() < 0.5:  # skb_load_bytes
            arguments = copy(1, 6) + constant(2, 0) + stack_address(3, offset) + constant(4, 4)
            return arguments + insn(0x85, imm=26)
        lookup = address(1, "table") + stack_address(2, offset) + insn(0x85, imm=1)
        return lookup + insn(0x15, 0, off=1) + insn(0x61, self.register(), 0)

    def other_map(self):
        return address(1, "second") + insn(0x7B, 10, 1, MAP_SLOT)

    def unless(self, code):
        """Jumps over the code on a random condition."""
        op = self.random.choice(COMPARISONS) | self.random.choice([5, 6])
        if self.random.random() < 0.2:
            return insn(op | 8, self.register(), self.register(), len(code)) + code
        return insn(op, self.register(), off=len(code), imm=self.number()) + code

    def choice(self, depth):
        if self.random.random() < 0.5:
            return self.unless(self.block(depth - 1))
        otherwise = skip(self.block(depth - 1))
        return self.unless(self.block(depth - 1) + otherwise[:1]) + otherwise[1:]

    def loop(self, depth):
        if self.in_loop:
            return []
        self.in_loop = True
        body = self.block(depth - 1) + insn(0x79, 1, 10, COUNTER_SLOT) + insn(0x07, 1, imm=1)
        self.in_loop = False
        body += insn(0x7B, 10, 1, COUNTER_SLOT)
        body += insn(0xA5, 1, off=-len(body) - 1, imm=self.random.randint(1, 3))
        return constant(1, 0) + insn(0x7B, 10, 1, COUNTER_SLOT) + body

    def call(self, ending):
        """Of a new function, which gets the context and the scalars."""
        self.in_function = True
        code = copy(6, 1) + [line for n, r in enumerate(SCALARS) for line in copy(r, n + 2)]
        code += self.frame() + self.block(1) + ending() + copy(0, self.register()) + insn(0x95)
        self.in_function = False
        name = f"{self.name}_{len(self.functions)}"
        self.functions.append((name, code))
        arguments = copy(1, 6) + [line for n, r in enumerate(SCALARS) for line in copy(n + 2, r)]
        return [*arguments, f"call {name}", *copy(self.register(), 0)]

    def block(self, depth):
        simple = [self.assign] * 6 + [self.arithmetic] * 4 + [self.input] * 2
        simple += [self.store, self.load, self.round_trip] * 2 + [self.helper]
        code = []
        for _ in range(self.random.randint(1, 3)):
            roll = self.random.random()
            if depth and roll < 0.4:
                code += self.choice(depth)
            elif depth and roll < 0.45:
                code += self.loop(depth)
            elif depth and roll < 0.5 and not self.in_function:
                code += self.call(list)
            elif roll > 0.98:
                code += self.random.choice([self.setting, self.other_map])()
            else:
                code += self.random.choice(simple)()
        return code

    def frame(self):
        code = address(1, "first") + insn(0x7B, 10, 1, MAP_SLOT)
        for offset in (-8, -16):
            code += insn(0x7B, 10, self.register(), offset)
        return code

    def site(self):
        key = insn(MOV | 8 | self.random.choice([4, 7]), 3, self.register())
        code = copy(1, 6) + insn(0x79, 2, 10, MAP_SLOT) + key + insn(0x85, imm=12)
        for _ in range(self.random.choice([0, 0, 1, 1, 2])):
            code = self.unless(code)
        return code

    def source(self):
        code = copy(6, 1)
        for register in SCALARS:
            known = self.random.random() < 0.55
            code += constant(register, self.number()) if known else insn(0x61, register, 6, 8)
        code += self.frame() + self.block(2) + self.block(1)
        code += self.call(self.site) if self.random.random() < 0.15 else self.site()
        code += constant(0, 0) + insn(0x95)
        prefix = "static __attribute__((naked, noinline, used))"
        functions = [(f"{prefix} int {name}(void)", body) for name, body in self.functions]
        functions.append((f'SEC("tc") __attribute__((naked)) int {self.name}(void)', code))
        return "".join(
            f'{head}\n{{\n\tasm volatile("{";".join(filter(None, body))}");\n}}\n'
            for head, body in functions
        )


def source(seeds):
    return HEADER + "".join(Generator(seed).source() for seed in seeds)
