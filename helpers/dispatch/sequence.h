/* SPDX-License-Identifier: GPL-2.0 */
/* Sequences of the stages in progs/tailcall_dispatch.h, and the proof that they ran. */
#ifndef __TAILCOST_SEQUENCE_H
#define __TAILCOST_SEQUENCE_H

#include <bpf/libbpf.h>

#include "../packet.h"

/* A packet that the stages before this one pass, this one ends with verdict, and the rest abort. */
struct packet sequence__packet(unsigned int stage, __u8 verdict);

/* 0 if the program runs exactly the stages from first on, in order. Else it logs, and fails. */
int sequence__prove(int prog_fd, unsigned int first);

/* Fill a chain map, so that XDP_PASS leads from each stage to the next. */
int sequence__link(const struct bpf_map *chain_map);

/* 0 if a model goes wherever its chain map says. That leaves the map changed. */
int sequence__prove_steering(int prog_fd, const struct bpf_map *chain_map);

#endif /* __TAILCOST_SEQUENCE_H */
