/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_PROG_RUN_H
#define __TAILCOST_PROG_RUN_H

#include <linux/types.h>

#include "figure.h"
#include "packet.h"

/* A program, a packet and the return value that proves the work was done. */
struct prog_run {
	int fd;
	bool xdp;
	const struct packet *packet;
	__u32 expect;
	/* A rough cost of one run in ns, to size the batches. 0 for a few hundred or less. */
	unsigned int weight;
};

/* Run once through BPF_PROG_TEST_RUN. Returns the program's value or a negative errno. */
long prog_run__once(int fd, const struct packet *packet);

/* Run it repeat times, untimed. -EAGAIN if another task had the CPU in between. */
int prog_run__repeat(const struct prog_run *run, int repeat);

/* The kernel's time of one run, which includes a clock read. A wrong return value is -EBADMSG. */
int prog_run__single(const struct prog_run *run, double *ns);

/* Time one batch, as a sampler's batch(). A wrong return value is -EBADMSG, and is logged. */
int prog_run__batch(const struct prog_run *run, double *cost);

/*
 * The mean time of single runs on n packets from run->packet on, in their order and
 * over again if they are few. It includes a clock read, and is not a hot loop's time.
 */
int prog_run__each(const struct prog_run *run, size_t n, double *cost);

/* The plan and the figure's labels that suit prog_run__batch() on this machine's clock. */
struct sampling prog_run__plan(double budget);
struct figure prog_run__figure(const char *test, bool xdp);

/* The same plan for a sampler whose batch is prog_run__batch() alone, and may be repeated. */
struct sampling prog_run__plan_batches(double budget, bool xdp);

/* sampler__run(), where an error fails the current test or subtest. */
bool prog_run__sample(const struct sampler *sampler, struct samples *out);

#endif /* __TAILCOST_PROG_RUN_H */
