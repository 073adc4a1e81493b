/* SPDX-License-Identifier: GPL-2.0 */
/* tailcall_object: a user's own programs, stage by stage. docs/objects.md has the method. */
#ifndef __TAILCOST_OBJECT_H
#define __TAILCOST_OBJECT_H

#include "../chain.h"
#include "../experiment.h"

#define OBJECT_TEST "tailcall_object"
#define MAX_OBJECTS 2
#define MAX_STAGES (MAX_TAIL_CALLS + 1)
#define MAX_TIMED_PATHS 8
#define MAX_MISSES 8
#define NAME_LEN 128

/* A slot of a prog array. The names outlast a load, and the descriptors do not. */
struct object_slot {
	char map[NAME_LEN], program[NAME_LEN]; /* no program: the user left it empty */
	__u32 key;
	int map_fd, prog_fd;
	int holds; /* the descriptor of what is in it now, or -1 */
};

struct stage {
	int slot;	     /* that leads to it; -1 for the entry */
	const char *program; /* its name */
	enum jump jump;	     /* that its tail calls make */
	unsigned int visits; /* in one run: more than one is a loop */
	__u32 cut_result;    /* of a run that is stopped in its slot */
};

/* The packets that take one way through an object, and get one result. */
struct path {
	struct stage stages[MAX_STAGES];
	unsigned int nr_stages;
	struct {
		int slot;
		unsigned int stage; /* that tried it */
	} misses[MAX_MISSES];
	unsigned int nr_misses;
	__u32 result;
	size_t *packets, nr_packets; /* indices into the object's */
};

/* An entry of a map as it was before any run. */
struct saved_entry {
	char map[NAME_LEN];
	int map_fd;
	void *key, *value; /* no value: there was no such entry */
};

struct packets {
	const struct packet *frames;
	const unsigned long *numbers; /* in the capture; NULL for the built-in packet */
	size_t n;
};

/* What one run gave. */
struct run_output {
	__u32 result;
	__u32 digest; /* of the packet afterwards */
	bool rewrote;
};

struct object {
	const char *file;
	char name[NAME_LEN], entry[NAME_LEN];
	bool xdp;
	struct packets packets;

	struct bpf_object *obj; /* NULL between loads */
	int entry_fd;
	struct object_slot *slots;
	size_t nr_slots;
	bool slots_left_out; /* an array has more empty slots than are watched */
	struct tailcall_object *stubs;

	struct saved_entry *saved; /* those that runs change */
	size_t nr_saved;
	bool changes_too_much; /* to put it back before each run */

	struct run_output *outputs; /* for each packet */
	struct path *paths;	    /* the most common first */
	size_t nr_paths;
};

/* How a path is timed, from the finest way to the most careful. */
enum run_mode {
	RUN_IN_A_LOOP,
	RUN_FRESH_PACKET,
	RUN_FRESH_MAPS, /* and a fresh packet */
};

/* These return 0 or a negative errno. After -EINVAL the test has failed, with the reason. */

/* setup.c: --entry, --slot, --set and --put */
__attribute__((format(printf, 2, 3))) int object__refuse(const struct object *o, const char *format,
							 ...);
int object__check_names(const struct object *objects, size_t n);
int object__set_up_open(struct object *o);
int object__set_up_loaded(struct object *o);

/* load.c */
int object__open(struct object *o); /* without loading */
int object__load(struct object *o);
void object__unload(struct object *o);
void object__free(struct object *o);

/* slots.c */
int object__find_slots(struct object *o);
int object__find_entry(struct object *o);
int object__load_stubs(struct object *o);
int object__fill_slot(struct object *o, size_t slot, int prog_fd); /* -1 empties it */
int object__mark_slot(struct object *o, size_t slot);
int object__run(const struct object *o, int prog_fd, size_t packet, int repeat,
		struct run_output *out);

/* safety.c: false after it has skipped the test, with the reason */
bool object__is_safe(const struct object *o);

/* maps.c */
int object__find_changes(struct object *o); /* runs each packet once */
int object__restore_maps(const struct object *o);

/* paths.c */
int object__find_paths(struct object *o);
int object__finest_mode(struct object *o, enum run_mode *mode);

/* timing.c */
struct object_times {
	enum run_mode mode;
	struct samples runs, bare_hops;
	size_t first_case[MAX_OBJECTS][MAX_TIMED_PATHS];
	size_t mean_case[MAX_OBJECTS];
};

size_t object__nr_timed_paths(const struct object *o);
int objects__time(struct object *objects, size_t n, double budget, struct object_times *times);

/* The case of objects__time()'s bare_hops: a chain of so many calls, with nothing else. */
static inline size_t bare_hops__case(bool direct, unsigned int calls)
{
	return 2 * calls + direct;
}

unsigned int path__nr_calls(const struct path *path); /* up to the kernel's limit */

/* report.c */
void object__describe(const struct object *o);
int object__write_graph(struct object *o);
void objects__report(const struct object *objects, size_t n, const struct object_times *times);

#endif /* __TAILCOST_OBJECT_H */
