// SPDX-License-Identifier: GPL-2.0
/* Confines the runner, since the code comes from a results file that anyone may have made. */
#include <errno.h>
#include <seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sandbox.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MEMORY_LIMIT (1UL << 30)

static const int allowed[] = {
	SCMP_SYS(brk),	    SCMP_SYS(clock_gettime), SCMP_SYS(exit_group), SCMP_SYS(getcpu),
	SCMP_SYS(mprotect), SCMP_SYS(munmap),	     SCMP_SYS(getrusage),
};

/* A system call that is allowed only when one of its arguments has one value. */
static const struct {
	int call;
	unsigned int argument;
	scmp_datum_t value;
} narrowed[] = {
	{ SCMP_SYS(write), 0, STDOUT_FILENO },
	{ SCMP_SYS(write), 0, STDERR_FILENO },
	{ SCMP_SYS(mmap), 3, MAP_PRIVATE | MAP_ANONYMOUS },
	{ SCMP_SYS(madvise), 2, MADV_HUGEPAGE },
	{ SCMP_SYS(sched_getaffinity), 0, 0 },
	{ SCMP_SYS(sched_setaffinity), 0, 0 },
};

static int limit(int resource, rlim_t value)
{
	struct rlimit now;

	if (getrlimit(resource, &now))
		return -errno;
	now.rlim_cur = now.rlim_max = value < now.rlim_max ? value : now.rlim_max;
	return setrlimit(resource, &now) ? -errno : 0;
}

static int install_filter(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
	size_t i;
	int err;

	if (!filter)
		return -ENOMEM;
	/* Before 5.16 a filter also disables store bypass, which would change the figures. */
	err = seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
	for (i = 0; i < ARRAY_SIZE(allowed) && !err; i++)
		err = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	for (i = 0; i < ARRAY_SIZE(narrowed) && !err; i++)
		err = seccomp_rule_add(filter, SCMP_ACT_ALLOW, narrowed[i].call, 1,
				       SCMP_CMP(narrowed[i].argument, SCMP_CMP_EQ,
						narrowed[i].value));
#ifdef __SANITIZE_ADDRESS__
	err = err ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(sigaltstack), 0);
	err = err ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 0);
	err = err ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(madvise), 0);
#endif
	/* qsort() asks for the size of memory, and does without an answer. */
	err = err ?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(sysinfo), 0);
	err = err ?: seccomp_load(filter);
	seccomp_release(filter);
	return err;
}

int sandbox__enter(unsigned int cpu_seconds, size_t code_size)
{
	int err;

	close(STDIN_FILENO);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || prctl(PR_SET_DUMPABLE, 0))
		return -errno;
	err = limit(RLIMIT_CPU, cpu_seconds);
	err = err ?: limit(RLIMIT_NOFILE, 0);
#ifndef __SANITIZE_ADDRESS__ /* its shadow is larger than any limit */
	err = err ?: limit(RLIMIT_AS, MEMORY_LIMIT + code_size);
#endif
	return err ?: install_filter();
}
