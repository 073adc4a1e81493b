/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the suite asks of the CPU that it runs on. generic_cpu.c has a weak default for each
 * function, and an architecture's own file replaces those that it can do better.
 */
#ifndef __TAILCOST_ARCH_CPU_H
#define __TAILCOST_ARCH_CPU_H

#include <stdbool.h>

/* The CPU's name, or NULL if /proc/cpuinfo has it. */
const char *arch__cpu_name(void);

/* The hypervisor's name, or NULL on bare metal. */
const char *arch__hypervisor(void);

/* Whether this is QEMU without KVM. The answer counts only if arch__detects_emulation(). */
bool arch__is_emulated(void);
bool arch__detects_emulation(void);

/*
 * Run a loop that an emulator is slow at, and return how many instructions that was.
 * Only a clock that counts instructions then moves by the same number.
 */
unsigned long arch__run_counted_loop(void);

/* Tells a hybrid processor's kinds of core apart, which give different figures. Else 0. */
unsigned int arch__core_type(void);

/* The two loops of helpers/reference.c. A turn is 16 taken jumps, or 128 nops. */
void arch__run_jumps(int turns);
void arch__run_nops(int turns);

#endif /* __TAILCOST_ARCH_CPU_H */
