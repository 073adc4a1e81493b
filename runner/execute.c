// SPDX-License-Identifier: GPL-2.0
/* Runs the tests, and gives them the API of test_progs.h. */
#include <err.h>
#include <execinfo.h>
#include <sys/prctl.h>
#include <test_progs.h>

#include "runner.h"

static struct test *running;
static int real_stdout;

/* Redirect the descriptors themselves, which also catches a child process or a sanitizer. */
static void send_output_to(int out, int error)
{
	fflush(stdout);
	if (running->log < 0)
		return;
	dup2(out, STDOUT_FILENO);
	dup2(error, STDERR_FILENO);
}

static off_t subtest_log_size(const struct test *test)
{
	return test->subtest_log < 0 ? 0 : lseek(test->subtest_log, 0, SEEK_END);
}

bool test__start_subtest(const char *name)
{
	struct subtest *subtest;

	test__end_subtest();
	if (running->nr_subtests == MAX_SUBTESTS || !*name) {
		PRINT_FAIL("a subtest needs a name, and a test has at most %d\n", MAX_SUBTESTS);
		return false;
	}
	subtest = &running->subtests[running->nr_subtests++];
	snprintf(subtest->name, sizeof(subtest->name), "%s", name);
	subtest->selected = selection__has_subtest(&options.selection, running->name,
						   running->nr_subtests, name);
	if (!subtest->selected)
		return false;

	journal__begin(running->name, name);
	send_output_to(running->subtest_log, running->subtest_log);
	subtest->log_start = subtest_log_size(running);
	subtest->log_end = -1;
	running->current = subtest;
	return true;
}

void test__end_subtest(void)
{
	struct subtest *subtest = running->current;

	if (!subtest)
		return;
	send_output_to(running->log, running->log);
	subtest->log_end = subtest_log_size(running);
	running->current = NULL;
	if (running->log < 0)
		report__subtest_line(running, subtest);
}

void test__skip(void)
{
	if (running->current)
		running->current->skipped = true;
	else
		running->skipped = true;
}

static void mark_failed(struct test *test)
{
	test->failed = true;
	if (test->current)
		test->current->failed = true;
}

void test__fail(void)
{
	mark_failed(running);
}

void test__force_log(void)
{
	running->force_log = true;
}

void __test__check(bool ok, const char *func, const char *name, const char *format, ...)
{
	int saved_errno = errno;
	va_list args;

	printf("%s:%s:%s", func, ok ? "PASS" : "FAIL", name);
	if (!ok) {
		test__fail();
		printf(": ");
		va_start(args, format);
		vprintf(format, args);
		va_end(args);
	}
	putchar('\n');
	errno = saved_errno;
}

static void conclude(const struct test *test)
{
	report__outcomes(test);
	keep__mark_finished(report__has_result(test));
	journal__send_records();
	report__test(test);
}

static void report_crash(struct test *test, const char *cause)
{
	mark_failed(test);
	conclude(test);
	warnx("#%d %s%s%s crashed: %s", test->number, test->name, test->current ? "/" : "",
	      test->current ? test->current->name : "", cause);
}

/* Report the crash and save the results. Not async-signal-safe, but the process dies anyway. */
static void on_crash(int signal)
{
	void *frames[64];

	if (running) {
		backtrace_symbols_fd(frames, backtrace(frames, ARRAY_SIZE(frames)), STDERR_FILENO);
		if (!running->worker) {
			send_output_to(real_stdout, real_stderr);
			report_crash(running, strsignal(signal));
			keep__what_finished();
		}
	}
	raise(signal);
}

static void catch_crashes(void)
{
	static const int signals[] = { SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV };
	static char room[64 * 1024]; /* the crash may be a stack overflow */
	struct sigaction action = { .sa_handler = on_crash, .sa_flags = SA_RESETHAND | SA_ONSTACK };
	stack_t stack = { .ss_sp = room, .ss_size = sizeof(room) };
	size_t i;

	sigaltstack(&stack, NULL);
	for (i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &action, NULL);
}

static void open_logs(struct test *test, bool capture)
{
	test->log = capture ? output__scratch_file() : -1;
	test->subtest_log = capture ? output__scratch_file() : -1;
}

static void run(struct test *test)
{
	running = test;
	journal__begin(test->name, NULL);
	send_output_to(test->log, test->log);
	test->run();
	test__end_subtest();
	send_output_to(real_stdout, real_stderr);
	test->finished = true;
	running = NULL;
}

static void start_worker(struct test *test)
{
	pid_t pid;

	open_logs(test, true);
	pid = fork();
	if (pid < 0)
		err(EXIT_SETUP, "cannot start a worker");
	test->worker = pid ?: getpid();
	if (pid)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	journal__stop();
	run(test);
	_exit(0);
}

static void reap_worker(struct test *tests)
{
	struct test *test;
	int status;
	pid_t pid = wait(&status);

	for_each_test(test, tests) {
		if (test->worker != pid)
			continue;
		if (test->finished)
			conclude(test);
		else
			report_crash(test,
				     WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "exited");
	}
}

static void run_in_workers(struct test *tests)
{
	struct test *test;
	int busy = 0;

	for_each_test(test, tests) {
		if (!test->selected || test->serial)
			continue;
		if (busy == options.workers)
			reap_worker(tests);
		else
			busy++;
		start_worker(test);
	}
	while (busy--)
		reap_worker(tests);
}

/* Serial tests are the timed ones. They start once every worker is gone. */
void execute__all(struct test *tests)
{
	struct test *test;

	real_stdout = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	real_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	catch_crashes();

	if (options.workers)
		run_in_workers(tests);
	for_each_test(test, tests) {
		if (!test->selected || test->worker)
			continue;
		open_logs(test, !options.verbosity);
		run(test);
		conclude(test);
	}
}
