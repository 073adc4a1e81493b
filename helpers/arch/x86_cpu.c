// SPDX-License-Identifier: GPL-2.0
/* cpu.h for x86-64. */
#include "cpu.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <string.h>

#define CPUID_HYBRID 0x1a
#define CPUID_HYPERVISOR 0x40000000

const char *arch__hypervisor(void)
{
	static unsigned int name[4];
	unsigned int eax, ebx, ecx, edx;

	__cpuid(1, eax, ebx, ecx, edx);
	if (!(ecx >> 31))
		return NULL;
	__cpuid(CPUID_HYPERVISOR, eax, name[0], name[1], name[2]);
	return (const char *)name;
}

bool arch__is_emulated(void)
{
	return !strcmp(arch__hypervisor() ?: "", "TCGTCGTCGTCG");
}

bool arch__detects_emulation(void)
{
	return true;
}

unsigned long arch__run_counted_loop(void)
{
	const unsigned long turns = 100000;
	unsigned long left = turns, dividend = turns;

	asm volatile("1: xor %%edx, %%edx; div %0; dec %0; jnz 1b"
		     : "+c"(left), "+a"(dividend)
		     :
		     : "rdx", "cc");
	return 4 * turns;
}

unsigned int arch__core_type(void)
{
	unsigned int eax = 0, ebx, ecx, edx;

	__get_cpuid_count(CPUID_HYBRID, 0, &eax, &ebx, &ecx, &edx);
	return eax;
}

__attribute__((aligned(64))) void arch__run_jumps(int turns)
{
	for (; turns; turns--)
		asm volatile(".rept 16; jmp 1f; .balign 64; 1:; .endr");
}
#endif /* __x86_64__ */
