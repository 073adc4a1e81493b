// SPDX-License-Identifier: GPL-2.0
/*
 * Shapes that crash released kernels. Each runs only in a guest, and only if -t or -a
 * names it. It passes if the kernel runs it right, or refuses it where that is a fix too.
 * examples/ has a patch for each.
 */
#include <test_progs.h>

#include "helpers/feature.h"
#include "helpers/fuzz/fuzz.h"
#include "helpers/prog_run.h"
#include "helpers/refusals/sample.h"
#include "helpers/settings.h"
#include "helpers/summary.h"

#define TEST "tailcall_crashes"
#define CALLBACKS 40 /* more than the limit */

static struct fuzz_graph graph;

static void check_graph(const struct fuzz_kernel *kernel, const char *name, bool may_refuse)
{
	struct fuzz_result result;
	enum fuzz_status status = fuzz__run(kernel, &graph, &result);

	if (status == FUZZ_DIFFERED || (status == FUZZ_REFUSED && !may_refuse))
		fuzz__fail_graph(TEST, name, "This graph went wrong.", &graph, &result);
}

/* The interpreter runs a tail callee in its caller's frame, which must be large enough. */
static void interpreter_frame(const struct fuzz_kernel *kernel)
{
	graph = (struct fuzz_graph){
		.nr_arrays = 1,
		.max_entries = { 1 },
		.nr_slots = 1,
		.progs = { { ROLE_MEMBER, .funcs[0].steps = { { STEP_TAIL_CALL } } },
			   { ROLE_MEMBER, .funcs[0] = { FUZZ_MAX_STACK, .words = -1 } } },
		.nr_rounds = 1,
		.rounds[0].links.slots = { 1 },
	};
	if (fuzz__use_jit(false)) {
		summary__skip(TEST "/interpreter_frame", "this kernel has no interpreter");
		return;
	}
	check_graph(kernel, "interpreter_frame", false);
	fuzz__use_jit(!kernel->interprets);
}

/* To refuse the graph is a fix, but only if the kernel takes it without its throw. */
static bool takes_fexit(const struct fuzz_kernel *kernel)
{
	static struct fuzz_graph harmless;
	struct fuzz_result result;

	harmless = graph;
	memset(&harmless.progs[0].funcs[1], 0, sizeof(harmless.progs[0].funcs[1]));
	return fuzz__run(kernel, &harmless, &result) != FUZZ_REFUSED;
}

/* bpf_throw() looks for the main function's frame, and gives up at the trampoline's. */
static void throw_under_fexit(const struct fuzz_kernel *kernel)
{
	graph = (struct fuzz_graph){
		.progs = { { ROLE_MEMBER,
			     .funcs = { { .steps = { { STEP_CALL, .callee = 1 } } },
					{ .steps = { { STEP_THROW, GUARD_FROM } } } } },
			   { ROLE_FEXIT, .target_func = 1 } },
		.nr_rounds = 1,
		.rounds[0].links.attached = { [1] = true },
	};
	if (fuzz__jited_len(kernel, &graph) <= 0)
		summary__skip(TEST "/throw_under_fexit", "this kernel has no exceptions");
	else if (!takes_fexit(kernel))
		summary__skip(TEST "/throw_under_fexit", "this kernel attaches no fexit program");
	else
		check_graph(kernel, "throw_under_fexit", true);
}

/* A program that adds 1 to the first word of the map. */
static int load_counting_target(int map_fd)
{
	struct sample *s = sample__begin(-1);

	load_wide(&s->code, R1, BPF_PSEUDO_MAP_VALUE, map_fd);
	alu(&s->code, BPF_MOV, R2, 1);
	emit(&s->code, BPF_STX | BPF_XADD | BPF_W, R1, R2, 0, 0);
	return sample__load(s);
}

static bool takes_callbacks(void)
{
	struct sample *s = sample__begin(-1);

	sample__call_back(s, BPF_FUNC_for_each_map_elem, 1, CALLBACKS);
	sample__callback(s, BPF_FUNC_for_each_map_elem);
	return sample__ask(s) == ACCEPTED;
}

static void call_from_callback(void)
{
	int counter = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, 4, 1, NULL);
	int array = sample__new_prog_array(), target = load_counting_target(counter);
	struct packet packet = packet__build(ordinary_flow);
	struct sample *s = sample__begin(array);
	__u32 key = 0, calls = 0;
	int caller;

	sample__call_back(s, BPF_FUNC_for_each_map_elem, 1, CALLBACKS);
	sample__callback(s, BPF_FUNC_for_each_map_elem);
	sample__tail_call(s);
	caller = sample__load(s);
	if (caller >= 0) {
		ASSERT_OK(bpf_map_update_elem(array, &key, &target, BPF_ANY), "fill the slot");
		ASSERT_EQ(prog_run__once(caller, &packet), 0, "run");
		bpf_map_lookup_elem(counter, &key, &calls);
		ASSERT_EQ(calls, FUZZ_CALL_LIMIT, "tail calls");
		close(caller);
	}
	close(target);
	close(array);
	close(counter);
}

/*
 * A helper does not hand the count to its callback, which takes whatever is in rax for it.
 * To refuse the program is a fix, but only if the kernel takes it without the tail call.
 */
static void callback(const struct fuzz_kernel *kernel)
{
	if (takes_callbacks())
		call_from_callback();
	else
		summary__skip(TEST "/callback", "this kernel takes no callbacks");
}

static const struct {
	const char *name;
	void (*run)(const struct fuzz_kernel *kernel);
} crashes[] = {
	{ "callback", callback },
	{ "interpreter_frame", interpreter_frame },
	{ "throw_under_fexit", throw_under_fexit },
};

void serial_test_tailcall_crashes(void)
{
	const char *selection = getenv(SETTING_SELECTION) ?: "";
	struct fuzz_kernel kernel;
	bool named = false;
	size_t i;

	if (!feature__require(FEATURE_DISPOSABLE, TEST))
		return;
	fuzz_kernel__open(&kernel);
	for (i = 0; i < ARRAY_SIZE(crashes); i++) {
		if (!strstr(selection, crashes[i].name) || !test__start_subtest(crashes[i].name))
			continue;
		named = true;
		crashes[i].run(&kernel);
	}
	if (!named)
		summary__skip(TEST, "name one: callback, interpreter_frame or throw_under_fexit");
	fuzz_kernel__close(&kernel);
}
