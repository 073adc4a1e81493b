/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_MACHINE_H
#define __TAILCOST_MACHINE_H

#include <stdbool.h>

#include "json.h"

enum clock_kind {
	CLOCK_KIND_REAL,     /* a real CPU: the host, or a KVM guest */
	CLOCK_KIND_ICOUNT,   /* QEMU's -icount: a nanosecond is an instruction */
	CLOCK_KIND_EMULATED, /* any other emulation, whose time means nothing */
};

/* Probed once. No setting can pass emulated time off as real. */
enum clock_kind machine__clock(void);

/*
 * Whether this is an architecture on which the suite cannot tell an emulator from a CPU, and the
 * user has not vouched for it. The clock then counts as emulated, so that no time is reported.
 */
bool machine__clock_is_unverified(void);

const char *machine__cpu(void);
const char *machine__cpu_in_full(void); /* a hypervisor may give several generations one name */

/* Whether the kernel was booted with tailcost.disposable, as vmtest.sh does: it may be crashed. */
bool machine__is_disposable(void);

/* Whether this process has CAP_PERFMON, without which the verifier adds Spectre defences. */
bool machine__has_perfmon(void);

/*
 * Load and run the smallest tc program. Returns 1 if the kernel kept run-time
 * stats for it, 0 if not, and a negative errno if it refused.
 */
int machine__probe_bpf(void);

/* From now on, machine__describe() loads no program: it reads a sysctl, and assumes CAP_PERFMON. */
void machine__load_nothing(void);

/* Write the facts that shape a result, as members of an open object. */
void machine__describe(struct json *json);

#endif /* __TAILCOST_MACHINE_H */
