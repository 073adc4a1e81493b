// SPDX-License-Identifier: GPL-2.0
#include "arch/cpu.h"
#include "pinning.h"

static bool pin_to(int cpu)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	return !sched_setaffinity(0, sizeof(one), &one);
}

void pinning__start(struct pinning *p)
{
	p->cpu = sched_getcpu();
	p->pinned = p->cpu >= 0 && !sched_getaffinity(0, sizeof(p->allowed), &p->allowed) &&
		    pin_to(p->cpu);
	p->core_type = arch__core_type();
}

void pinning__move_on(struct pinning *p)
{
	int step, cpu;

	for (step = 1; step <= CPU_SETSIZE && p->pinned; step++) {
		cpu = (p->cpu + step) % CPU_SETSIZE;
		if (CPU_ISSET(cpu, &p->allowed) && pin_to(cpu) &&
		    arch__core_type() == p->core_type) {
			p->cpu = cpu;
			return;
		}
	}
}

void pinning__end(const struct pinning *p)
{
	if (p->pinned)
		sched_setaffinity(0, sizeof(p->allowed), &p->allowed);
}
