// SPDX-License-Identifier: GPL-2.0
/* Loads a graph, runs its rounds, and compares each run with the model's prediction. */
#include <test_progs.h>

#include "fuzz.h"

/* If err is an error, record that the kernel refused this action. Returns err. */
static int check(struct fuzz_loaded *loaded, int err, const char *action, int index)
{
	struct fuzz_result *result = loaded->result;

	if (err >= 0)
		return err;
	result->status = FUZZ_REFUSED;
	snprintf(result->refusal, sizeof(result->refusal), "%s%d: %s", action, index,
		 strerror(-err));
	return err;
}

/*
 * Add the verifier's reason to the refusal. It is the last line of the log before
 * the statistics.
 */
static void add_reason(struct fuzz_result *result, char *log)
{
	size_t used = strlen(result->refusal);
	char *line, *reason = NULL;

	while ((line = strsep(&log, "\n")))
		if (*line && strncmp(line, "processed ", strlen("processed ")) != 0)
			reason = line;
	if (reason)
		snprintf(result->refusal + used, sizeof(result->refusal) - used, " (%s)", reason);
}

static enum bpf_prog_type prog_type(const struct fuzz_graph *graph, const struct fuzz_prog *prog)
{
	if (fuzz_prog__is_tracer(prog))
		return BPF_PROG_TYPE_TRACING;
	if (prog->role == ROLE_FREPLACE)
		return BPF_PROG_TYPE_EXT;
	return graph->raw_tp ? BPF_PROG_TYPE_RAW_TRACEPOINT : BPF_PROG_TYPE_SCHED_CLS;
}

static int load_prog(struct fuzz_loaded *loaded, int index)
{
	const struct fuzz_kernel *kernel = loaded->kernel;
	const struct fuzz_prog *progs = loaded->graph->progs, *prog = &progs[index];
	static struct bpf_code code;
	static char log[1 << 20];
	/* At log level 0, libbpf asks for the log only after a failure. */
	LIBBPF_OPTS(bpf_prog_load_opts, opts, .log_buf = log, .log_size = sizeof(log));
	char name[BPF_OBJ_NAME_LEN];
	int fd;

	fuzz__assemble(kernel, loaded->graph, index, loaded->array_fds, &code);
	if (kernel->btf_fd >= 0) {
		opts.prog_btf_fd = kernel->btf_fd;
		opts.func_info = code.funcs;
		opts.func_info_cnt = code.nr_funcs;
		opts.func_info_rec_size = sizeof(code.funcs[0]);
	}
	if (fuzz_prog__is_hook(prog)) {
		opts.attach_prog_fd = loaded->prog_fds[prog->target_prog];
		opts.attach_btf_id = fuzz__func_type(&progs[prog->target_prog], prog->target_func);
	}
	if (fuzz_prog__is_tracer(prog))
		opts.expected_attach_type = prog->role == ROLE_FENTRY ? BPF_TRACE_FENTRY :
									BPF_TRACE_FEXIT;
	snprintf(name, sizeof(name), "p%d", index);
	log[0] = '\0';

	if (prog->blinded && check(loaded, fuzz_kernel__blind(kernel, true), "blind p", index))
		return -1;
	fd = bpf_prog_load(prog_type(loaded->graph, prog), name, "GPL", code.insns, code.nr_insns,
			   &opts);
	if (prog->blinded)
		fuzz_kernel__blind(kernel, false);
	if (check(loaded, fd, "load p", index) < 0) {
		add_reason(loaded->result, log);
		return -1;
	}
	loaded->prog_fds[index] = fd;
	return 0;
}

static void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

void fuzz_loaded__close_prog(struct fuzz_loaded *loaded, int prog)
{
	close_fd(&loaded->link_fds[prog]);
	close_fd(&loaded->prog_fds[prog]);
}

int fuzz_loaded__reload(struct fuzz_loaded *loaded, int prog)
{
	fuzz_loaded__close_prog(loaded, prog);
	return load_prog(loaded, prog);
}

int fuzz_loaded__set_slot(struct fuzz_loaded *loaded, int slot, int prog)
{
	const struct fuzz_target *target = &loaded->graph->slots[slot];
	int err, array_fd = loaded->array_fds[target->array];
	__u32 key = target->key;

	if (prog == FUZZ_EMPTY && loaded->links.slots[slot] == FUZZ_EMPTY)
		return 0;
	loaded->links.slots[slot] = prog;
	if (prog == FUZZ_EMPTY)
		err = bpf_map_delete_elem(array_fd, &key);
	else
		err = bpf_map_update_elem(array_fd, &key, &loaded->prog_fds[prog], BPF_ANY);
	return check(loaded, err, "change a slot of a", target->array);
}

/* Not every kernel can attach a program twice, so a hook is loaded each time. */
static int set_hook(struct fuzz_loaded *loaded, int hook, bool attached)
{
	if (!fuzz_prog__is_hook(&loaded->graph->progs[hook]) ||
	    loaded->links.attached[hook] == attached)
		return 0;
	loaded->links.attached[hook] = attached;
	if (!attached) {
		fuzz_loaded__close_prog(loaded, hook);
		return 0;
	}
	if (load_prog(loaded, hook))
		return -1;
	loaded->link_fds[hook] = bpf_raw_tracepoint_open(NULL, loaded->prog_fds[hook]);
	return check(loaded, loaded->link_fds[hook], "attach p", hook) < 0 ? -1 : 0;
}

/*
 * Create the arrays and load the members. Each slot is filled as soon as its
 * program is loaded, to cover both ways of linking a direct jump: by the JIT in
 * later programs, and by the map update in earlier ones.
 */
static int load_members(struct fuzz_loaded *loaded)
{
	const struct fuzz_graph *graph = loaded->graph;
	int i, slot;

	for (i = 0; i < graph->nr_arrays; i++) {
		loaded->array_fds[i] = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, NULL, 4, 4,
						      graph->max_entries[i], NULL);
		if (check(loaded, loaded->array_fds[i], "create a", i) < 0)
			return -1;
	}
	for (i = 0; i < FUZZ_MAX_PROGS; i++) {
		if (graph->progs[i].role != ROLE_MEMBER)
			continue;
		if (load_prog(loaded, i))
			return -1;
		for (slot = 0; slot < graph->nr_slots; slot++)
			if (graph->rounds[0].links.slots[slot] == i &&
			    fuzz_loaded__set_slot(loaded, slot, i))
				return -1;
	}
	return 0;
}

static int set_links(struct fuzz_loaded *loaded, const struct fuzz_links *links)
{
	int i;

	for (i = 0; i < loaded->graph->nr_slots; i++)
		if (links->slots[i] != loaded->links.slots[i] &&
		    fuzz_loaded__set_slot(loaded, i, links->slots[i]))
			return -1;
	for (i = 0; i < FUZZ_MAX_PROGS; i++)
		if (set_hook(loaded, i, links->attached[i]))
			return -1;
	return 0;
}

static int run_once(const struct fuzz_loaded *loaded, int entry, struct fuzz_state *state)
{
	/* The first field is the packet's length for tc, and an argument for a tracepoint. */
	static const char packet[FUZZ_CTX_VALUE];
	static const __u64 argument = FUZZ_CTX_VALUE;
	int err, state_fd = loaded->kernel->state_fd;
	LIBBPF_OPTS(bpf_test_run_opts, opts);
	const __u32 key = 0;

	if (loaded->graph->raw_tp) {
		opts.ctx_in = &argument;
		opts.ctx_size_in = sizeof(argument);
	} else {
		opts.data_in = packet;
		opts.data_size_in = sizeof(packet);
	}
	err = bpf_map_update_elem(state_fd, &key, state, BPF_ANY);
	if (err)
		return err;
	err = bpf_prog_test_run_opts(loaded->prog_fds[entry], &opts);
	if (err)
		return err;
	err = bpf_map_lookup_elem(state_fd, &key, state);
	state->trace.retval = opts.retval;
	return err;
}

int fuzz_loaded__run(struct fuzz_loaded *loaded, int entry, struct fuzz_state *state)
{
	return check(loaded, run_once(loaded, entry, state), "run p", entry);
}

static int run_round(struct fuzz_loaded *loaded, const struct fuzz_round *round)
{
	struct fuzz_state state = { .inputs = round->inputs };
	struct fuzz_result *result = loaded->result;

	result->fuel = fuzz__predict(loaded->kernel, loaded->graph, round, &result->expected);
	state.fuel = result->fuel;
	if (set_links(loaded, &round->links) || fuzz_loaded__run(loaded, round->entry, &state))
		return -1;
	result->actual = state.trace;
	if (!memcmp(&result->actual, &result->expected, sizeof(result->actual)))
		return 0;
	result->status = FUZZ_DIFFERED;
	return -1;
}

int fuzz_loaded__open(struct fuzz_loaded *loaded)
{
	int i;

	*loaded->result = (struct fuzz_result){};
	for (i = 0; i < FUZZ_MAX_SLOTS; i++)
		loaded->links.slots[i] = FUZZ_EMPTY;
	for (i = 0; i < FUZZ_MAX_ARRAYS; i++)
		loaded->array_fds[i] = -1;
	for (i = 0; i < FUZZ_MAX_PROGS; i++)
		loaded->prog_fds[i] = loaded->link_fds[i] = -1;
	return load_members(loaded);
}

void fuzz_loaded__close_arrays(struct fuzz_loaded *loaded)
{
	int i;

	for (i = 0; i < FUZZ_MAX_ARRAYS; i++)
		close_fd(&loaded->array_fds[i]);
}

void fuzz_loaded__close(struct fuzz_loaded *loaded)
{
	int i;

	for (i = 0; i < FUZZ_MAX_PROGS; i++)
		fuzz_loaded__close_prog(loaded, i);
	fuzz_loaded__close_arrays(loaded);
}

enum fuzz_status fuzz__run(const struct fuzz_kernel *kernel, const struct fuzz_graph *graph,
			   struct fuzz_result *result)
{
	struct fuzz_loaded loaded = { kernel, graph, result };
	int i, err;

	err = fuzz_loaded__open(&loaded);
	for (i = 0; !err && i < graph->nr_rounds; i++) {
		result->round = i;
		err = run_round(&loaded, &graph->rounds[i]);
	}
	fuzz_loaded__close(&loaded);
	return result->status;
}

/* The size of the first program's machine code: 0 without a JIT, and negative if it is refused. */
int fuzz__jited_len(const struct fuzz_kernel *kernel, const struct fuzz_graph *graph)
{
	struct fuzz_result result;
	struct fuzz_loaded loaded = { kernel, graph, &result };
	struct bpf_prog_info info = {};
	__u32 len = sizeof(info);
	int err;

	err = fuzz_loaded__open(&loaded);
	if (!err)
		err = bpf_obj_get_info_by_fd(loaded.prog_fds[0], &info, &len);
	fuzz_loaded__close(&loaded);
	return err ? err : (int)info.jited_prog_len;
}
