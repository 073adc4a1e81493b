/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_IPERF_H
#define __TAILCOST_IPERF_H

#include <stdbool.h>

#include "veth_pair.h"

#define IPERF_PORT 5201

/* As the receiver counted them. */
struct iperf_result {
	double bytes, bits_per_second;
};

bool iperf__installed(const struct veth_pair *pair);

/*
 * One TCP transfer from the sender to the receiver: of so many bytes or, with 0,
 * for a second. A failure is logged. No iperf3 outlives this call, or this process.
 */
int iperf__transfer(const struct veth_pair *pair, unsigned long bytes, struct iperf_result *result);

/* Read what iperf3 -J printed. False if it reports an error or no data. */
bool iperf__parse(const char *json, struct iperf_result *result);

#endif /* __TAILCOST_IPERF_H */
