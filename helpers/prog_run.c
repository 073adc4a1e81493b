// SPDX-License-Identifier: GPL-2.0
/* Timing through BPF_PROG_TEST_RUN. docs/method.md explains the choice of clocks. */
#include <sys/resource.h>
#include <test_progs.h>

#include "machine.h"
#include "prog_run.h"

#define TC_REPEAT 1000
#define XDP_BATCH_NS 2000000 /* long, because the CPU has just slept through a grace period */
#define XDP_MIN_BATCH_NS (XDP_BATCH_NS / 16)
#define MIN_WEIGHT 100
#define MIN_SINGLE_RUNS 1000
#define STRETCH 50 /* single runs between two looks at the scheduler */
#define STRETCH_ATTEMPTS 20

/*
 * Under -icount, duration is (repeat * n + overhead) / repeat, rounded down. That
 * is n exactly while the kernel's two clock reads take fewer instructions than this.
 */
#define COUNT_REPEAT 200

struct outcome {
	__u32 retval;
	__u32 duration; /* the kernel's mean, cut to whole nanoseconds */
	double elapsed; /* the whole system call */
};

static int test_run(int fd, const struct packet *packet, int repeat, struct outcome *out)
{
	LIBBPF_OPTS(bpf_test_run_opts, opts, .data_in = packet->bytes, .data_size_in = packet->len,
		    .repeat = repeat);
	unsigned long long start = sampler__now();
	int err = bpf_prog_test_run_opts(fd, &opts);

	*out = (struct outcome){ opts.retval, opts.duration, (double)(sampler__now() - start) };
	return err;
}

long prog_run__once(int fd, const struct packet *packet)
{
	struct outcome out;
	int err = test_run(fd, packet, 1, &out);

	return err ? (long)err : (long)out.retval;
}

static long preemptions(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nivcsw;
}

/* An emulator is too slow to finish a batch within a time slice. */
static bool preempted_since(long before)
{
	return machine__clock() == CLOCK_KIND_REAL && preemptions() != before;
}

static int checked_run(const struct prog_run *run, int repeat, struct outcome *out)
{
	int err = test_run(run->fd, run->packet, repeat, out);

	if (err || out->retval == run->expect)
		return err;
	printf("a timed run returned %u, not %u: it did not do the work\n", out->retval,
	       run->expect);
	return -EBADMSG;
}

int prog_run__repeat(const struct prog_run *run, int repeat)
{
	long before = preemptions();
	struct outcome out;
	int err = checked_run(run, repeat, &out);

	return err ?: preempted_since(before) ? -EAGAIN : 0;
}

/*
 * Whole nanoseconds are too coarse for a 1 ns hop, so time the system call and
 * take off a call that makes a single run. The first batch warms the caches.
 */
static int time_by_wall_clock(const struct prog_run *run, double *cost)
{
	struct outcome one, many;
	int err;

	err = checked_run(run, TC_REPEAT / 10, &many);
	err = err ?: checked_run(run, 1, &one);
	err = err ?: checked_run(run, TC_REPEAT + 1, &many);
	if (!err)
		*cost = (many.elapsed - one.elapsed) / TC_REPEAT;
	return err;
}

/* An XDP call also waits for RCU to switch the dispatcher, so only duration will do. */
static int time_by_duration(const struct prog_run *run, int repeat, double *cost)
{
	struct outcome out;
	int err = checked_run(run, repeat, &out);

	*cost = out.duration;
	return err;
}

/* On a busy CPU a time slice is shorter than a full batch. Such a CPU has not slept either. */
static int time_xdp(const struct prog_run *run, double *cost)
{
	int span, err;
	long before;

	for (span = XDP_BATCH_NS; span >= XDP_MIN_BATCH_NS; span /= 4) {
		before = preemptions();
		err = time_by_duration(run, span / (int)MAX(run->weight, MIN_WEIGHT), cost);
		if (err || !preempted_since(before))
			return err;
	}
	return -EAGAIN;
}

int prog_run__batch(const struct prog_run *run, double *cost)
{
	long before = preemptions();
	int err;

	if (machine__clock() != CLOCK_KIND_REAL)
		return time_by_duration(run, COUNT_REPEAT, cost);
	if (run->xdp)
		return time_xdp(run, cost);
	err = time_by_wall_clock(run, cost);

	/*
	 * This also catches 4.19, where a signal ends the loop early and the call
	 * succeeds: that kernel looks for signals only when it has to reschedule.
	 */
	return err ?: preempted_since(before) ? -EAGAIN : 0;
}

static int time_stretch(const struct prog_run *run, size_t n, size_t from, size_t to, double *sum)
{
	long before = preemptions();
	struct prog_run one = *run;
	struct outcome out;
	int err = 0;

	for (*sum = 0; from < to && !err; from++) {
		one.packet = run->packet + from % n;
		err = checked_run(&one, 1, &out);
		*sum += out.duration;
	}
	return err ?: preempted_since(before) ? -EAGAIN : 0;
}

/* A long capture outlasts a time slice, so only the stretch that was preempted is run again. */
int prog_run__each(const struct prog_run *run, size_t n, double *cost)
{
	size_t runs = (MIN_SINGLE_RUNS + n - 1) / n * n, at;
	int err = 0, attempt;
	double sum;

	*cost = 0;
	for (at = 0; at < runs && !err; at += STRETCH) {
		attempt = 0;
		do
			err = time_stretch(run, n, at, MIN(at + STRETCH, runs), &sum);
		while (err == -EAGAIN && ++attempt < STRETCH_ATTEMPTS);
		*cost += sum / (double)runs;
	}
	return err;
}

struct sampling prog_run__plan(double budget)
{
	switch (machine__clock()) {
	case CLOCK_KIND_REAL:
		/* More loads help more than more batches on one load. */
		return (struct sampling){
			.budget = budget, .min_loads = 9, .max_loads = 5000, .rounds = 1
		};
	case CLOCK_KIND_ICOUNT:
		/* Placement cannot change a count, but a timer interrupt can add to a batch. */
		return (struct sampling){
			.min_loads = 1, .max_loads = 1, .rounds = 5, .exact = true
		};
	default:
		return (struct sampling){ .min_loads = 1, .max_loads = 1, .rounds = 1 };
	}
}

struct figure prog_run__figure(const char *test, bool xdp)
{
	bool counts = machine__clock() == CLOCK_KIND_ICOUNT;

	return (struct figure){
		.test = test,
		.prog_type = xdp ? "xdp" : "tc",
		.unit = counts ? "insns" : "ns",
		.resolution = xdp && !counts ? 1 : 0,
	};
}

bool prog_run__sample(const struct sampler *sampler, struct samples *out)
{
	int err = sampler__run(sampler, out);

	if (err == -EBUSY)
		printf("signals or other tasks interrupted every attempt at a batch\n");
	errno = -err;
	return ASSERT_OK(err, "sample");
}
