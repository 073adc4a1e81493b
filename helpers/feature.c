// SPDX-License-Identifier: GPL-2.0
#include <test_progs.h>

#include "feature.h"
#include "machine.h"
#include "summary.h"
#include "tailcall_feature.skel.h"

/* e411901c0b77 ("bpf: allow for tailcalls in BPF subprograms for x64 JIT", 5.10) */
static bool probe_subprog_tail_call(void)
{
	libbpf_print_fn_t print = libbpf_set_print(NULL);
	struct tailcall_feature *skel = tailcall_feature__open_and_load();

	libbpf_set_print(print);
	tailcall_feature__destroy(skel);
	return skel;
}

static struct {
	bool (*probe)(void);
	const char *if_missing;
	bool probed, present;
} features[NR_FEATURES] = {
	[FEATURE_SUBPROG_TAIL_CALL] = { probe_subprog_tail_call,
					"a tail call from a subprogram needs Linux 5.10 and the JIT" },
	[FEATURE_DISPOSABLE] = { machine__is_disposable,
				 "it can crash a kernel, so it runs only under vmtest.sh" },
};

bool feature__has(enum feature feature)
{
	if (!features[feature].probed)
		features[feature].present = features[feature].probe();
	features[feature].probed = true;
	return features[feature].present;
}

bool feature__require(enum feature feature, const char *name)
{
	if (!feature__has(feature))
		summary__skip(name, "%s", features[feature].if_missing);
	return feature__has(feature);
}
