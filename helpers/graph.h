/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_GRAPH_H
#define __TAILCOST_GRAPH_H

#include "program.h"

#define GRAPH_MAX_PROGRAMS 4096
#define GRAPH_MAX_VALUES (1 << 20) /* bytes of one array map; a larger one is left out */

struct slot {
	__u32 key;
	__u32 program; /* an index into the graph's programs */
};

/* A prog array with its filled slots, or an array map with its values. */
struct graph_map {
	struct bpf_map_info info;
	struct slot *slots;
	__u32 nr_slots;
	__u8 *values;
	size_t values_len;
};

/* Programs, and the arrays that join them. All zeroes is an empty graph. */
struct graph {
	struct program *programs;
	struct graph_map *maps;
	__u32 nr_programs, nr_maps;
	/*
	 * Where to look first for a program, a map or BTF. Asking the kernel for
	 * them by id takes CAP_SYS_ADMIN. May be NULL.
	 */
	const struct bpf_object *obj;
	bool with_values; /* keep what the array maps hold, as replay needs */
};

/* The kernel's id of a program or a map, or 0. */
__u32 graph__id_of(int fd);

/* Add a program, unless the graph has it. Returns its index or a negative errno. */
int graph__add(struct graph *graph, int prog_fd);

/* Add a map, and the programs in its slots. Returns 0 or a negative errno. */
int graph__add_map(struct graph *graph, __u32 id);

/*
 * Add the arrays that the programs use, the programs in their slots, and so on.
 * Fill the slots first, which rewrites the direct jumps. A program or a map that
 * goes away meanwhile is left out. Returns 0 or a negative errno.
 */
int graph__follow(struct graph *graph);

/* Whether the JIT needed fewer instructions than usual for a map's address, as on arm64 it may. */
bool graph__has_short_address(const struct graph *graph);

void graph__free(struct graph *graph);

/*
 * Write the programs, the maps, the jump and the thunks that the code can reach,
 * as members of an open record of type "graph". graph->obj must still be open.
 */
void graph__write(const struct graph *graph, struct json *json);

#endif /* __TAILCOST_GRAPH_H */
