/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_EXPERIMENT_H
#define __TAILCOST_EXPERIMENT_H

#include "graph.h"
#include "jump.h"
#include "prog_run.h"

#define MAX_ENTRIES 64
#define MAX_DELTAS 64

/* For one entry, a program of the graph takes the place of another. */
struct cut {
	bool given;
	__u32 at, by;
};

/* A way into the graph, to be timed. */
struct entry {
	struct case_id id;
	bool headline;
	bool makes_no_call;  /* so its figure names no jump */
	__u32 result;	     /* the return value that proves that a run did its work */
	unsigned int weight; /* as in struct prog_run */
	int fd;		     /* for load() to set */
	__u32 program;	     /* its index in the graph; experiment__start() sets it */
	struct cut cut;	     /* only replay applies this */
};

/* A headline figure that follows from two entries, load by load: (a - b) / divisor. */
struct delta {
	struct case_id id;
	size_t a, b;
	unsigned int divisor;
};

/*
 * A graph, and how to time it. The results get both, so that replay can take the
 * same figures from the machine code.
 */
struct experiment {
	const char *test;
	struct case_id id; /* the variant and the key, which tell it from the test's other graphs */
	bool xdp;
	struct packet packet;
	bool fresh_packet; /* replay is to put the packet and the context back before each run */
	/* Whether the packet and the maps are a user's, and so stay out of the results. */
	bool users_packet, users_maps;
	struct entry entries[MAX_ENTRIES];
	struct delta deltas[MAX_DELTAS];
	size_t nr_entries, nr_deltas;
	size_t rounds; /* short batches of each entry in a load, if it is to be more than one */
	bool fast_loads_only; /* as in struct sampling, and for replay too */
	/* For a test that keeps data on each load: the most it can hold. A load then has one batch. */
	size_t max_loads;

	/* The skeleton's NAME__elf_bytes(). */
	const void *(*elf_bytes)(size_t *size);
	/* Load the open object, fill its slots and set each entry's fd. 0 or a negative errno. */
	int (*load)(struct experiment *e, struct bpf_object *obj);
	/* Optional. Releases what load() made besides the object, even if load() failed. */
	void (*unload)(struct experiment *e);
	/* Optional. Measures a batch of entry idx in place of prog_run__batch(). Replay cannot. */
	int (*batch)(struct experiment *e, size_t idx, struct prog_run *run, double *cost);
	void *ctx;

	/* The rest is for experiment.c to set. */
	struct figure figure; /* the labels that all of its figures share */
	enum jump jump;
	struct bpf_object *obj;
	struct graph graph;
	struct samples samples;
	size_t nr_loads; /* that have ended, which is also the number of the present one */
};

/*
 * Load it for the first time, and learn its jump. Like experiment__sample(), this
 * returns false after it has failed or skipped the current test or subtest.
 */
bool experiment__start(struct experiment *e);

/*
 * Put the graph in the results, and time the entries in turn. One with deltas ends once its
 * figures are precise, and leaves the time to the test's next one. A test whose programs
 * are not all in the object leaves experiment__start() out, and so has no graph.
 */
bool experiment__sample(struct experiment *e, double budget);

/* Report all the figures, or a part of them. */
void experiment__report(const struct experiment *e);
void experiment__report_entry(const struct experiment *e, size_t idx);
void experiment__report_deltas(const struct experiment *e);

/* Call this last, whatever the others returned. */
void experiment__end(struct experiment *e);

/* All of these in order. */
void experiment__run(struct experiment *e, double budget);

/*
 * Put a graph in the results, with the entries and deltas of e. Without --keep-data, a
 * user's packet is left out, and the contents of a user's maps are dropped from graph->maps.
 */
void experiment__write_graph(const struct experiment *e, const struct graph *graph);

#endif /* __TAILCOST_EXPERIMENT_H */
