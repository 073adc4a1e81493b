/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_HOPS_H
#define __TAILCOST_HOPS_H

#include "chain.h"
#include "experiment.h"

#define SHORT_CHAIN 4 /* a production chain in Joly and Serman (2020) */

/*
 * Make e time the chain STEM_0 to STEM_33 of progs/tailcall_hop.h, whose array is
 * "slots". A shorter chain is a run that enters further along, since emptying a
 * slot would wait for RCU. The entries are the lengths, in rising order: all 34,
 * or only the three that per_call and per_call_4 need.
 *
 * Set e's test, id, xdp and elf_bytes first. The stem must outlive e.
 */
void hops__plan(struct experiment *e, const char *stem, bool every_length);

/* Time a shape of hop that HOP_SHAPE() defined, as the subtests SHAPE/static and SHAPE/dynamic. */
void hops__measure(const char *test, const char *shape, const void *(*elf_bytes)(size_t *),
		   double budget);

#endif /* __TAILCOST_HOPS_H */
