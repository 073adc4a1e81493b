// SPDX-License-Identifier: GPL-2.0
/* Runs generated graphs of tail calls, and compares each with a model. See docs/validation.md. */
#include <test_progs.h>

#include "helpers/feature.h"
#include "helpers/fuzz/fuzz.h"
#include "helpers/settings.h"
#include "helpers/summary.h"

/* Stops at the first failure, since the kernel may have been harmed. */
static void check_graphs(const struct fuzz_kernel *kernel, const struct settings *settings)
{
	unsigned long long seed, first = settings->seed;
	static struct fuzz_graph graph;
	struct fuzz_result result;

	for (seed = first; seed < first + settings->graphs; seed++) {
		fuzz__announce("seed %llu", seed);
		fuzz__generate(kernel, seed, &graph);
		if (settings->graphs == 1)
			fuzz__print_graph(stdout, &graph);
		if (fuzz__run(kernel, &graph, &result) != FUZZ_AGREED) {
			fuzz__fail_seed(kernel, seed, &graph, &result);
			summary__note(FUZZ_TEST, "Generated graphs: %llu ran, and the last failed.",
				      seed - first + 1);
			return;
		}
	}
	summary__note(FUZZ_TEST,
		      "Generated graphs: %llu ran as the model says, seeds %llu to %llu.",
		      seed - first, first, seed - 1);
}

/* Serial, because it switches constant blinding on and off. */
void serial_test_tailcall_fuzz(void)
{
	struct fuzz_kernel kernel;
	struct settings settings;
	const char *problem;
	bool known;

	if (!feature__require(FEATURE_DISPOSABLE, FUZZ_TEST) || !settings__load(&settings))
		return;
	fuzz_kernel__open(&kernel);
	problem = fuzz__why_unsupported(&kernel);
	if (problem) {
		summary__skip(FUZZ_TEST, "%s", problem);
		goto out;
	}

	/* The model needs the probes' answers, whether or not they were selected. */
	test__start_subtest("probes");
	known = fuzz__probe(&kernel);

	if (known && test__start_subtest("as_released"))
		fuzz__check_traits(&kernel);

	if (test__start_subtest("graphs")) {
		if (known)
			check_graphs(&kernel, &settings);
		else
			summary__skip(FUZZ_TEST "/graphs", "a probe failed");
	}
	fuzz__announce("done");
out:
	fuzz_kernel__close(&kernel);
}
