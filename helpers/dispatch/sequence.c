// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "../prog_run.h"
#include "progs/tailcall_dispatch.h"
#include "sequence.h"

#define LAST_STAGE (NR_STAGES - 1)

struct packet sequence__packet(unsigned int stage, __u8 verdict)
{
	struct packet packet = packet__build(ordinary_flow);
	__u8 *verdicts = packet.bytes + FIRST_VERDICT;

	memset(verdicts, XDP_ABORTED, NR_STAGES);
	memset(verdicts, XDP_PASS, stage);
	verdicts[stage] = verdict;
	packet.len = FIRST_VERDICT + NR_STAGES;
	return packet;
}

static int expect(int prog_fd, const struct packet *packet, long expected, const char *what,
		  unsigned int stage)
{
	long verdict = prog_run__once(prog_fd, packet);

	if (verdict == expected)
		return 0;
	printf("%s, stage %u: the verdict is %ld and should be %ld\n", what, stage, verdict,
	       expected);
	return verdict < 0 ? (int)verdict : -EBADMSG;
}

int sequence__prove(int prog_fd, unsigned int first)
{
	struct packet packet;
	unsigned int stage;
	int err = 0;

	for (stage = first; stage < NR_STAGES && !err; stage++) {
		packet = sequence__packet(stage, XDP_TX);
		memset(packet.bytes + FIRST_VERDICT, XDP_ABORTED, first);
		err = expect(prog_fd, &packet, XDP_TX, "broken sequence", stage);
	}
	packet = sequence__packet(LAST_STAGE, XDP_PASS);
	return err ?: expect(prog_fd, &packet, XDP_PASS, "broken sequence", LAST_STAGE);
}

static int steer(const struct bpf_map *chain_map, __u32 stage, __u32 verdict, __u32 next)
{
	__u32 key = CHAIN_KEY(stage, verdict);

	return bpf_map__update_elem(chain_map, &key, sizeof(key), &next, sizeof(next), BPF_ANY);
}

int sequence__link(const struct bpf_map *chain_map)
{
	unsigned int stage;
	int err = 0;

	for (stage = 0; stage < LAST_STAGE && !err; stage++)
		err = steer(chain_map, stage, XDP_PASS, stage + 1);
	return err;
}

int sequence__prove_steering(int prog_fd, const struct bpf_map *chain_map)
{
	struct packet sends, passes = sequence__packet(LAST_STAGE, XDP_DROP);
	unsigned int stage = LAST_STAGE;
	int err = 0;

	/* Start with the last stage, so that the links before the one under test are unchanged. */
	while (stage-- && !err) {
		sends = sequence__packet(stage, XDP_TX);
		sends.bytes[FIRST_VERDICT + LAST_STAGE] = XDP_DROP;
		err = expect(prog_fd, &sends, XDP_TX, "no entry for XDP_TX", stage);
		err = err ?: steer(chain_map, stage, XDP_TX, LAST_STAGE);
		err = err ?: expect(prog_fd, &sends, XDP_DROP, "XDP_TX skips to the end", stage);
		err = err ?: steer(chain_map, stage, XDP_PASS, 0);
		err = err ?: expect(prog_fd, &passes, XDP_PASS, "XDP_PASS leads nowhere", stage);
	}
	return err;
}
