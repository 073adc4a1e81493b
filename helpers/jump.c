// SPDX-License-Identifier: GPL-2.0
/*
 * Names the jump that a graph's tail calls make. It is read from the JIT's bytes, since a version,
 * a boot option or sysfs cannot tell: before 5.16, spectre_v2=off leaves the retpolines in and
 * reports "Vulnerable".
 */
#include "jump.h"

static const struct {
	const char *name;
	const char *how_to_boot;
} jumps[] = {
	[JUMP_MIXED] = { "mixed", NULL },
	[JUMP_UNKNOWN] = { "unknown", NULL },
	[JUMP_DIRECT] = { "direct", "-k v6.12" },
	[JUMP_RETPOLINE] = { "retpoline", "-k v6.12 --retpoline on" },
	[JUMP_LFENCE] = { "lfence", "-k v6.12 --retpoline lfence" },
	[JUMP_ITS] = { "its", "-k v6.12 --retpoline its" },
	[JUMP_PLAIN] = { "plain", "-k v6.12 --retpoline off" },
	[JUMP_INTERPRETED] = { "interpreted",
			       "-k v6.12 --append sysctl.net.core.bpf_jit_enable=0" },
};

const char *jump__name(enum jump jump)
{
	return jumps[jump].name;
}

const char *jump__how_to_boot(enum jump jump)
{
	return jumps[jump].how_to_boot;
}

static struct common_jump unknown(void)
{
	return (struct common_jump){
		.jump = JUMP_UNKNOWN,
		.reason = arch__decoder() ? "the JIT's output holds no jump of a known shape" :
					    "only x86-64 and arm64 code is understood",
	};
}

static struct common_jump jump_of_sites(const struct program *first, const struct program *end)
{
	enum jump common = JUMP_NONE, jump;
	const struct function *function;
	const struct program *p;
	__u32 i;

	for (p = first; p < end; p++) {
		for (function = p->functions; function < p->functions + p->nr_functions;
		     function++) {
			for (i = 0; i < function->nr_sites; i++) {
				jump = function->sites[i].jump;
				if (jump == JUMP_UNKNOWN)
					return unknown();
				common = common == JUMP_NONE || common == jump ? jump : JUMP_MIXED;
			}
		}
	}
	return (struct common_jump){ .jump = common };
}

static struct common_jump jump_of(const struct program *first, const struct program *end)
{
	bool uses_maps = false, compiled = false, withheld = false;
	const struct program *p;

	for (p = first; p < end; p++) {
		uses_maps |= p->nr_maps > 0;
		compiled |= p->functions[0].image.len > 0;
		withheld |= p->functions[0].image.len && !p->functions[0].image.code;
	}
	if (withheld)
		return (struct common_jump){
			.jump = uses_maps ? JUMP_UNKNOWN : JUMP_NONE,
			.reason = "the kernel withholds JIT output; that needs CAP_SYSLOG "
				  "and the sysctl kernel.kptr_restrict below 2",
		};
	if (!compiled)
		return (struct common_jump){ .jump = JUMP_INTERPRETED };
	return jump_of_sites(first, end);
}

const char *jump__returns(const struct graph *graph)
{
	const struct decoder *decoder = arch__decoder();
	const char *returns = NULL;
	__u32 i;

	for (i = 0; decoder && i < graph->nr_programs && !returns; i++)
		if (graph->programs[i].functions[0].image.code)
			returns = decoder->returns(&graph->programs[i].functions[0].image);
	return returns ?: "unknown";
}

struct common_jump jump__of_graph(const struct graph *graph)
{
	return jump_of(graph->programs, graph->programs + graph->nr_programs);
}

struct common_jump jump__of_program(const struct program *program)
{
	return jump_of(program, program + 1);
}
