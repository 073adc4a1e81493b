/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_POLL_PROBE_H
#define __TAILCOST_POLL_PROBE_H

#include "../figure.h"
#include "pipeline.h"

/* The probes on veth_poll(), from an object of progs/tailcall_traffic_probe.c. */
struct poll_probe {
	const struct bpf_map *polls;
	struct bpf_link *enter, *leave;
};

/*
 * Both load an open object, and the kind is "kprobe" or "fentry". The first
 * returns the kernel's refusal of an empty probe of that kind, or 0.
 */
int poll_probe__try_kind(struct bpf_object *obj, const char *kind);
int poll_probe__attach(struct poll_probe *probe, struct bpf_object *obj, const char *kind,
		       const struct pipeline *pipeline);
void poll_probe__detach(struct poll_probe *probe);

/* The counts since the last call. They must cover most of so many packets. A failure is logged. */
int poll_probe__collect(const struct poll_probe *probe, __u64 packets, struct poll_counts *counts);

/* The mean time of a poll. */
double poll_probe__mean(const struct poll_counts *counts);

/* Report what else n transfers show, under names that extend the figure's. */
void poll_probe__report(struct figure figure, const struct poll_counts *transfers, size_t n);

#endif /* __TAILCOST_POLL_PROBE_H */
