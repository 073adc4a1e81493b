// SPDX-License-Identifier: GPL-2.0
/* cpu.h for arm64. */
#include "cpu.h"

#ifdef __aarch64__
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "../clock.h"

#define TURNS 2000UL
#define PER_TURN 18 /* 16 instructions, and the loop's own two */

#define REPEAT(name, setup, insn)                                                             \
	static void name(void)                                                                \
	{                                                                                     \
		unsigned long left = TURNS;                                                   \
                                                                                              \
		asm volatile(setup "; 1: .rept 16; " insn "; .endr; subs %0, %0, #1; b.ne 1b" \
			     : "+r"(left)                                                     \
			     :                                                                \
			     : "x9", "v0", "v1", "v2", "cc");                                 \
	}

REPEAT(run_additions, "mov x9, #1", "add x9, x9, %0")
REPEAT(run_products, "fmov v0.4s, #1.125; fmov v1.4s, #1.25", "fmul v2.4s, v0.4s, v1.4s")
REPEAT(run_divisions, "fmov d0, #1.125; fmov d1, #1.1875", "fdiv d0, d1, d0")

/* The least of a few tries, in ns for an instruction. */
static double time_of(void (*run)(void))
{
	unsigned long long start, least = -1;
	int attempt;

	for (attempt = 0; attempt < 5; attempt++) {
		start = clock__now();
		run();
		least = MIN(least, clock__now() - start);
	}
	return (double)least / (TURNS * PER_TURN);
}

/*
 * Nothing that a guest can read tells QEMU's emulation from KVM, so its speed has to. A CPU takes
 * one or two cycles for a product of vectors, as for an addition, and an emulator calls a function
 * for each lane. Under -icount all instructions take 1 ns, which is too little for a division that
 * waits for the one before: that takes seven cycles or more.
 */
bool arch__is_emulated(void)
{
	return time_of(run_products) > 6 * time_of(run_additions) || time_of(run_divisions) < 1.1;
}

bool arch__detects_emulation(void)
{
	return true;
}

unsigned long arch__run_counted_loop(void)
{
	int i;

	for (i = 0; i < 10; i++)
		run_divisions();
	return 10 * TURNS * PER_TURN;
}

static bool file_holds(const char *path, const char *word)
{
	FILE *file = fopen(path, "re");
	char text[256] = "";

	if (!file)
		return false;
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	return strstr(text, word);
}

/* Only the firmware can tell, and a hypervisor need not say so there. */
const char *arch__hypervisor(void)
{
	if (file_holds("/sys/firmware/devicetree/base/compatible", "dummy-virt") ||
	    file_holds("/sys/class/dmi/id/sys_vendor", "QEMU"))
		return "QEMU";
	if (file_holds("/sys/class/dmi/id/product_name", "KVM") ||
	    file_holds("/sys/class/dmi/id/product_name", "Virtual"))
		return "unknown";
	return NULL;
}

/* The implementer and the part number in MIDR_EL1, which the kernel reads for user space. */
unsigned int arch__core_type(void)
{
	unsigned long midr;

	asm volatile("mrs %0, midr_el1" : "=r"(midr));
	return (midr >> 24 & 0xff) << 12 | (midr >> 4 & 0xfff);
}

/* /proc/cpuinfo has no name. The numbers are those of arch/arm64/include/asm/cputype.h. */
const char *arch__cpu_name(void)
{
	static const struct {
		unsigned int type;
		const char *name;
	} cores[] = {
		{ 0x00051, "QEMU max" },    { 0x41d03, "Cortex-A53" },	{ 0x41d05, "Cortex-A55" },
		{ 0x41d08, "Cortex-A72" },  { 0x41d0b, "Cortex-A76" },	{ 0x41d0c, "Neoverse N1" },
		{ 0x41d40, "Neoverse V1" }, { 0x41d49, "Neoverse N2" }, { 0x41d4f, "Neoverse V2" },
		{ 0x41d84, "Neoverse V3" }, { 0x41d8e, "Neoverse N3" }, { 0xc0ac3, "AmpereOne" },
	};
	unsigned int i, type = arch__core_type();
	static char name[48];

	for (i = 0; i < sizeof(cores) / sizeof(cores[0]); i++)
		if (cores[i].type == type)
			return cores[i].name;
	snprintf(name, sizeof(name), "arm64 implementer %#x part %#x", type >> 12, type & 0xfff);
	return name;
}

__attribute__((aligned(64))) void arch__run_jumps(int turns)
{
	for (; turns; turns--)
		asm volatile(".rept 16; b 1f; .balign 64; 1:; .endr");
}
#endif /* __aarch64__ */
