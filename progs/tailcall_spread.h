/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCALL_SPREAD_H
#define __TAILCALL_SPREAD_H

#define SPREAD_RUNS 2000
#define SPREAD_SLOW_EVERY 50
#define SPREAD_SLOW_READS 64 /* of the clock, in a slow run */

/* The times of the last SPREAD_RUNS runs. */
struct spread_log {
	__u64 runs;
	__u32 ns[SPREAD_RUNS];
};

#endif /* __TAILCALL_SPREAD_H */
