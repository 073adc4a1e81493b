/* SPDX-License-Identifier: GPL-2.0 */
/*
 * tailcall_object times a user's own programs, stage by stage. docs/objects.md has the
 * method. Each file here calls only those that are listed before it.
 */
#ifndef __TAILCOST_OBJECT_H
#define __TAILCOST_OBJECT_H

#include "../../progs/tailcall_object.h"
#include "../chain.h"
#include "../experiment.h"
#include "../settings.h"
#include "../summary.h"
#include "file.h"

#define OBJECT_TEST "tailcall_object"
#define MAX_OBJECTS 2
#define MAX_STAGES (MAX_TAIL_CALLS + 1)
#define MAX_TIMED_PATHS 8
#define MAX_MISSES 8
#define NAME_LEN 128
#define NO_SLOT (-1)

#define object__note(format...) summary__note(OBJECT_TEST, format)

/* One file of an object. */
struct part {
	struct object_file file;
	char name[NAME_LEN];
	char refusal[512];	    /* why the kernel last refused it, in one line */
	struct bpf_object *outline; /* open but never loaded; it owns the names below */
	struct bpf_object *obj;	    /* NULL between loads */
};

struct object_program {
	struct part *part;
	const struct code *code;
	enum bpf_prog_type type;
	enum bpf_attach_type attach_type;
	__u32 flags;
	bool is_target;		  /* the file or --slot puts it in a slot */
	bool wanted;		  /* a packet reaches it, so it is loaded */
	struct bpf_program *prog; /* in the current load */
};

/* The entries of one map, in the order of their keys' bytes. */
struct map_contents {
	size_t key_size, value_size;
	bool is_array;
	size_t n;
	char *entries; /* each is a key and then a value */
};

struct object_map {
	struct part *part;
	const char *name;
	enum bpf_map_type type;
	__u32 max_entries;
	/* Itself, or the map of an earlier part that is pinned under the same name. */
	struct object_map *owner;
	struct bpf_map *map; /* in the current load; NULL if no wanted program uses it */
	bool stays_empty, fills_up;
	struct map_contents as_set_up;
	unsigned long *ring[2]; /* a ring buffer's consumer and producer positions */
};

struct object_slot {
	struct object_map *map;
	__u32 key;
	struct object_program *program; /* NULL if the user left it empty */
	int holds;			/* the descriptor of what is in it now, or -1 */
};

struct stage {
	int slot; /* the one that leads to it */
	const struct object_program *program;
	enum jump jump;	     /* the one that its tail calls make */
	unsigned int visits; /* in one run: more than one is a loop */
	__u32 cut_result;    /* of a run that is stopped in its slot */
};

/* The tail calls that the packets of one path make. */
struct call_counts {
	bool known;
	unsigned int fewest, most; /* of those that succeed */
	unsigned int failed;	   /* the most in one run, apart from one at the limit */
	size_t cut_off;		   /* packets whose last call the kernel's limit stopped */
};

/* The packets that take one way through an object, and get one result. */
struct path {
	struct stage stages[MAX_STAGES];
	unsigned int nr_stages;
	struct {
		int slot;
		unsigned int stage; /* the one that tried it */
	} misses[MAX_MISSES];
	unsigned int nr_misses;
	struct call_counts calls;
	__u32 result;
	size_t *packets, nr_packets; /* indices into the object's */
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

/* A chain of programs from one file, or from several that --slot joins. */
struct object {
	const char *name;
	struct part *parts[MAX_OBJECT_FILES];
	struct object_program *programs, *entry;
	struct object_map *maps;
	struct object_slot *slots;
	size_t nr_parts, nr_programs, nr_maps, nr_slots;
	bool xdp;

	struct packets packets;
	struct tailcall_object *stubs;

	struct saved_entry *saved; /* the map entries that runs change, as they were set up */
	size_t nr_saved;
	bool keeps_changes; /* the maps cannot be put back, so one pass of the packets warms them */
	bool has_output;    /* runs write to a ring buffer, a queue or a stack */

	struct run_output *outputs; /* for each packet */
	struct path *paths;	    /* the most common first */
	size_t nr_paths;
	double weight; /* about what the slowest path takes, on this machine's clock */
};

static inline size_t object__nr_timed_paths(const struct object *o)
{
	return o->nr_paths < MAX_TIMED_PATHS ? o->nr_paths : MAX_TIMED_PATHS;
}

static inline int object_program__fd(const struct object_program *program)
{
	return bpf_program__fd(program->prog);
}

/*
 * Unless they say otherwise, these functions return 0 or a negative errno. After
 * -EREPORTED the test has been failed or skipped, and the user has been told why.
 */
#define EREPORTED ECANCELED

/* failure.c */
__attribute__((format(printf, 2, 3))) int part__fail(const struct part *part, const char *format,
						     ...);
#define object__fail(o, format...) part__fail((o)->parts[0], format)
int object__check(const struct object *o, int err, const char *step); /* reports any other errno */
int object__fail_as_unsteady(const struct object *o);

/* options.c: --entry, --slot, --set and --put */
struct assignment {
	const char *name, *key, *value; /* of NAME[:KEY]=VALUE */
	unsigned int number;		/* counted from 1 */
	const char *next;
	char *text;
};

/* Start with a zeroed assignment. A loop that ends early must free its text. */
bool assignment__next(struct assignment *a, const char *setting);
bool assignment__key(const struct assignment *a, __u32 *key);
int parts__check_names(const struct part *parts, size_t n);
int part__set_variables(const struct part *part);
int object__put_entries(const struct object *o);

/* part.c */
int part__read(struct part *part, const char *path);
int part__open(struct part *part, struct bpf_object **obj);
int part__load(struct part *part, bool quietly);
void part__free(struct part *part);

/* join.c: returns how many objects the parts make */
int objects__join(struct object objects[MAX_OBJECTS], struct part *parts, size_t nr_parts);

/* outline.c: an object's programs, maps, slots and entry */
int object__outline(struct object *o);
const char *object__choose_entry(struct object *o); /* NULL, or why there is none */
struct object_map *object__find_map(const struct object *o, const struct part *part,
				    const char *name);
void object__free_outline(struct object *o);

/* stubs.c: what is put in slots to find and to time a path */
int object__load_stubs(struct object *o);
int object__fill_slot(struct object *o, size_t slot, int prog_fd); /* -1 empties it */
int object__mark_slot(struct object *o, size_t slot);
int object__own_fd(const struct object *o, size_t slot);
int object__run(const struct object *o, int prog_fd, size_t packet, int repeat,
		struct run_output *out);

/* contents.c */
int contents__read(const struct bpf_map *map, struct map_contents *contents);
bool contents__is_empty(const struct bpf_map *map); /* so that every lookup fails */
void contents__allow_mmap(struct bpf_map *map);	    /* before it is created, to read it faster */

/* state.c: what runs leave in the maps */
int object__remember_maps(struct object *o);
int object__find_changes(struct object *o); /* returns how many are new */
int object__restore_maps(struct object *o);
int object__drain_outputs(struct object *o);
int object__warm_maps(struct object *o);
void object__forget_maps(struct object *o);
void object__unmap_rings(struct object *o);

/* safety.c */
int object__check_code(const struct object *o);	  /* before a load */
int object__check_loaded(const struct object *o); /* before a run */

/* load.c */
enum load_purpose {
	LOAD_TO_TIME,
	LOAD_TO_EXPLORE, /* large arrays can be mapped */
	LOAD_TO_COUNT,	 /* a refusal is returned, and not reported */
	LOAD_TO_VERIFY,	 /* nothing will run, and there are no stubs */
};

int object__load(struct object *o, enum load_purpose purpose);
void object__unload(struct object *o);

/* verify.c: load all programs, of any type. Only for a kernel that may be crashed. */
int object__verify(struct object *o);

/* paths.c: leaves the object loaded */
int object__find_paths(struct object *o);
int object__run_and_count(struct object *o, size_t packet, int repeat, struct run_output *out,
			  struct object_hits *hits);
int object__count_visits(struct object *o, const struct path *path, const struct stage *stage,
			 int repeat, unsigned int *visits);
void object__free_paths(struct object *o);

/* count.c */
int object__count_calls(struct object *o);

/* trial.c: how the paths can be timed, from the finest way to the most careful */
enum run_mode {
	RUN_IN_A_LOOP,
	RUN_FRESH_PACKET,
	RUN_FRESH_MAPS, /* and a fresh packet */
};

int object__try_runs(struct object *o, enum run_mode *mode);

/* timing.c */
struct object_times {
	enum run_mode mode;
	struct samples runs, bare_hops;
	/* What a constant key gets. That is no direct jump on arm64, or before 5.5. */
	enum jump static_jump;
	size_t first_case[MAX_OBJECTS][MAX_TIMED_PATHS];
	size_t mean_case[MAX_OBJECTS];
};

int objects__time(struct object *objects, size_t n, double budget, struct object_times *times);

/* The index in bare_hops of a chain that makes so many calls, and does nothing else. */
static inline size_t bare_hops__case(bool direct, unsigned int calls)
{
	return 2 * calls + direct;
}

/* The length of the bare chain that stands for a path's tail calls. A loop has none. */
unsigned int path__bare_calls(const struct path *path);

/* describe.c: the paths in words */
void object__describe(const struct object *o);
const char *object__path_name(const struct object *o, size_t path, char buf[CASE_NAME_LEN]);
const char *stage__caveat(const struct object *o, const struct stage *stage); /* or NULL */

/* report.c: the figures */
struct case_id stage__case(const char *variant, const struct path *path, unsigned int i);
void objects__report(const struct object *objects, size_t n, const struct object_times *times);

/* replayable.c: the most common path as a graph in the results */
int object__write_graph(struct object *o);

#endif /* __TAILCOST_OBJECT_H */
