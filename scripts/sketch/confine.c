// SPDX-License-Identifier: GPL-2.0
/*
 * Confines GNU as while it assembles a sketch, which may come from anyone.
 *
 * .include and .incbin read any file, and macros can spell them in endless
 * ways, so no check of the text would hold. This library is preloaded instead:
 * once the dynamic loader has done its own reading, the kernel refuses to open
 * any file for reading. The sketch arrives on standard input.
 */
#include <err.h>
#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* scripts/tailcost/jit/assembler.py knows these two. */
#define EXIT_OPENS_FILE 100
#define EXIT_NOT_CONFINED 101

#define MAX_MEMORY (256 << 20)
#define MAX_FILE_SIZE (256 << 10) /* of the object, and of the messages */

static void on_open(int signal)
{
	_exit(EXIT_OPENS_FILE);
}

static int lower_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit))
		return -1;
	limit.rlim_cur = limit.rlim_max = MIN(value, limit.rlim_max);
	return setrlimit(resource, &limit);
}

/* The assembler still has to create its output, which no directive can name. */
static int forbid_reading(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	int error = !filter ||
		    seccomp_rule_add(filter, SCMP_ACT_TRAP, SCMP_SYS(open), 1,
				     SCMP_A1(SCMP_CMP_MASKED_EQ, O_CREAT, 0)) ||
		    seccomp_rule_add(filter, SCMP_ACT_TRAP, SCMP_SYS(openat), 1,
				     SCMP_A2(SCMP_CMP_MASKED_EQ, O_CREAT, 0)) ||
		    seccomp_load(filter);

	seccomp_release(filter);
	return error;
}

__attribute__((constructor)) static void confine(void)
{
	signal(SIGSYS, on_open);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || prctl(PR_SET_DUMPABLE, 0) ||
	    lower_limit(RLIMIT_AS, MAX_MEMORY) || lower_limit(RLIMIT_FSIZE, MAX_FILE_SIZE) ||
	    forbid_reading())
		errx(EXIT_NOT_CONFINED, "the kernel refuses a seccomp filter or a resource limit");
}
