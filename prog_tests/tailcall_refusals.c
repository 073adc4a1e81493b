// SPDX-License-Identifier: GPL-2.0
/*
 * Records what the kernel accepts and refuses around each of its rules for tail calls.
 * Nothing that it loads is ever run. vmtest.sh --patch compares the answers with the base's.
 */
#include <test_progs.h>

#include "helpers/feature.h"
#include "helpers/fuzz/fuzz.h"
#include "helpers/refusals/sample.h"
#include "helpers/summary.h"

static const struct {
	const char *name;
	void (*ask)(void);
} subtests[] = {
	{ "stack", refusals__stack },	      { "held", refusals__held },
	{ "callbacks", refusals__callbacks }, { "return_types", refusals__return_types },
	{ "operands", refusals__operands },   { "updates", refusals__updates },
	{ "sharing", refusals__sharing },     { "freplace", refusals__freplace },
};

/* Serial, because it switches the JIT off and on. */
void serial_test_tailcall_refusals(void)
{
	struct sample *plainest;
	size_t i;

	if (!feature__require(FEATURE_DISPOSABLE, REFUSALS_TEST))
		return;
	if (!fuzz__uses_jit()) {
		summary__skip(REFUSALS_TEST, "the JIT is off");
		return;
	}
	plainest = sample__begin(-1);
	sample__tail_call(plainest);
	if (!ASSERT_EQ(sample__ask(plainest), ACCEPTED, "the plainest tail call"))
		return;
	for (i = 0; i < ARRAY_SIZE(subtests); i++)
		if (test__start_subtest(subtests[i].name))
			subtests[i].ask();
}
