// SPDX-License-Identifier: GPL-2.0
/*
 * A core's other thread, which in a VM may run another tenant, wakes and sleeps
 * thousands of times a second. While it is awake the predictors are split in two,
 * and that slows one hop far more than another. A run of taken jumps shows it at once.
 */
#include "reference.h"
#include "sampler.h"

#define TURNS 400

static double least;

double __attribute__((noinline, aligned(64))) reference__time(void)
{
	unsigned long long start = sampler__now(), took;
	int turn;

	for (turn = TURNS; turn; turn--) {
#ifdef __x86_64__
		asm volatile(".rept 16; jmp 1f; .balign 64; 1:; .endr");
#else
		asm volatile(".rept 16; nop; .endr");
#endif
	}
	took = sampler__now() - start;
	reference__learn((double)took);
	return took ? (double)took : 1; /* a coarse clock may not have moved */
}

double reference__least(void)
{
	return least;
}

void reference__learn(double ns)
{
	if (ns > 0 && (!least || ns < least))
		least = ns;
}

bool reference__is_shared(double ns)
{
	return least && ns > least * REFERENCE_SHARED;
}
