// SPDX-License-Identifier: GPL-2.0
/* The defaults of cpu.h, for an architecture that has no file of its own. */
#include <stddef.h>

#include "cpu.h"

#define WEAK __attribute__((weak))

WEAK const char *arch__cpu_name(void)
{
	return NULL;
}

WEAK const char *arch__hypervisor(void)
{
	return NULL;
}

WEAK bool arch__is_emulated(void)
{
	return false;
}

WEAK bool arch__detects_emulation(void)
{
	return false;
}

WEAK unsigned long arch__run_counted_loop(void)
{
	return 0;
}

WEAK unsigned int arch__core_type(void)
{
	return 0;
}

/* Every assembler knows nop, and they do not agree on the name of a jump. */
WEAK __attribute__((aligned(64))) void arch__run_jumps(int turns)
{
	for (; turns; turns--)
		asm volatile(".rept 16; nop; .endr");
}

WEAK __attribute__((aligned(64))) void arch__run_nops(int turns)
{
	for (; turns; turns--)
		asm volatile(".rept 128; nop; .endr");
}
