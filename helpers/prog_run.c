// SPDX-License-Identifier: GPL-2.0
/* Timing through BPF_PROG_TEST_RUN. docs/method.md explains the choice of clocks. */
#include <linux/if_link.h>
#include <test_progs.h>

#include "machine.h"
#include "netns.h"
#include "prog_run.h"
#include "steadiness.h"

#define REPEAT 1000
#define HEAVY 200 /* ns a run, above which a batch is cut, so that it finds the core free */
#define XDP_BATCH_NS 2000000 /* long, because the CPU has just slept through a grace period */
#define XDP_MIN_BATCH_NS (XDP_BATCH_NS / 16)
#define LOOPBACK_IFINDEX 1
#define MIN_WEIGHT 100
#define MIN_SINGLE_RUNS 1000
#define STRETCH 50 /* single runs between two looks at the scheduler */
#define STRETCH_ATTEMPTS 20

/*
 * Under -icount, duration is (repeat * n + overhead) / repeat, rounded down. That
 * is n exactly while the kernel's two clock reads take fewer instructions than this.
 */
#define COUNT_REPEAT 200

struct returned {
	__u32 retval;
	__u32 duration; /* the kernel's mean, cut to whole nanoseconds */
	double elapsed; /* the whole system call */
};

static int test_run(int fd, const struct packet *packet, int repeat, struct returned *out)
{
	LIBBPF_OPTS(bpf_test_run_opts, opts, .data_in = packet->bytes, .data_size_in = packet->len,
		    .repeat = repeat);
	unsigned long long start = clock__now();
	int err = bpf_prog_test_run_opts(fd, &opts);

	*out = (struct returned){ opts.retval, opts.duration, (double)(clock__now() - start) };
	return err;
}

long prog_run__once(int fd, const struct packet *packet)
{
	struct returned out;
	int err = test_run(fd, packet, 1, &out);

	return err ? (long)err : (long)out.retval;
}

/* Whether another task had the CPU. Ignore that in an emulator, where no batch fits a time slice. */
static bool preempted_since(long before)
{
	return machine__clock() == CLOCK_KIND_REAL && sampler__preemptions() != before;
}

static int checked_run(const struct prog_run *run, int repeat, struct returned *out)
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
	long before = sampler__preemptions();
	struct returned out;
	int err = checked_run(run, repeat, &out);

	return err ?: preempted_since(before) ? -EAGAIN : 0;
}

/*
 * Whole nanoseconds are too coarse for a 1 ns hop, so time the system call and
 * take off a call that makes two runs. The first batch warms the caches.
 */
static int time_by_wall_clock(const struct prog_run *run, double *cost)
{
	const int repeat = run->weight > HEAVY ? REPEAT / 3 : REPEAT;
	const int repeats[] = { REPEAT / 10, 2, repeat + 2 };
	struct returned calls[ARRAY_SIZE(repeats)];
	long before = sampler__preemptions();
	size_t i;
	int err;

	for (i = 0; i < ARRAY_SIZE(repeats); i++) {
		err = checked_run(run, repeats[i], &calls[i]);
		if (err)
			return err;
	}
	*cost = (calls[2].elapsed - calls[1].elapsed) / repeat;

	/*
	 * This also catches 4.19, where a signal ends the loop early and the call
	 * succeeds: that kernel looks for signals only when it has to reschedule.
	 */
	return preempted_since(before) ? -EAGAIN : 0;
}

/*
 * A repeated XDP run puts its program in the dispatcher and takes it out again, and
 * waits for RCU each time, unless the program is attached somewhere. So attach it
 * where no packet comes: to the loopback device of a namespace that ends with us.
 * There are two, so that a pair of programs can take turns.
 */
static struct attachment {
	int ns; /* or a negative errno */
	__u32 prog_id;
} attachments[2];

static bool can_attach_xdp(void)
{
	static bool tried;

	if (!tried) {
		attachments[0].ns = netns__create();
		attachments[1].ns = netns__create();
	}
	tried = true;
	return attachments[0].ns >= 0 && attachments[1].ns >= 0;
}

/*
 * Time a program if it is attached already. Else attach it and return -EAGAIN: that
 * waits for RCU, and the sampler must wake the CPU again before a batch.
 */
static int time_attached_xdp(const struct prog_run *run, double *cost)
{
	struct bpf_prog_info info = {};
	__u32 len = sizeof(info);
	static bool older;
	int err;

	err = bpf_obj_get_info_by_fd(run->fd, &info, &len);
	if (err)
		return err;
	if (info.id == attachments[0].prog_id || info.id == attachments[1].prog_id)
		return time_by_wall_clock(run, cost);
	err = netns__attach_xdp(attachments[older].ns, LOOPBACK_IFINDEX, run->fd,
				XDP_FLAGS_SKB_MODE);
	if (err)
		return err;
	attachments[older].prog_id = info.id;
	older = !older;
	return -EAGAIN;
}

static int time_by_duration(const struct prog_run *run, int repeat, double *cost)
{
	struct returned out;
	int err = checked_run(run, repeat, &out);

	*cost = out.duration;
	return err;
}

/*
 * Time an XDP program by the kernel's duration, since without a namespace the wall
 * time is mostly waits for RCU. Try shorter batches if a busy CPU preempts the long.
 */
static int time_unattached_xdp(const struct prog_run *run, double *cost)
{
	int span, err;
	long before;

	for (span = XDP_BATCH_NS; span >= XDP_MIN_BATCH_NS; span /= 4) {
		before = sampler__preemptions();
		err = time_by_duration(run, span / (int)MAX(run->weight, MIN_WEIGHT), cost);
		if (err || !preempted_since(before))
			return err;
	}
	return -EAGAIN;
}

int prog_run__single(const struct prog_run *run, double *ns)
{
	return time_by_duration(run, 1, ns);
}

int prog_run__batch(const struct prog_run *run, double *cost)
{
	if (machine__clock() != CLOCK_KIND_REAL)
		return time_by_duration(run, COUNT_REPEAT, cost);
	if (!run->xdp)
		return time_by_wall_clock(run, cost);
	if (can_attach_xdp())
		return time_attached_xdp(run, cost);
	return time_unattached_xdp(run, cost);
}

static int time_stretch(const struct prog_run *run, size_t n, size_t from, size_t to, double *sum)
{
	long before = sampler__preemptions();
	struct prog_run one = *run;
	struct returned out;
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

struct sampling prog_run__plan_batches(double budget, bool xdp)
{
	struct sampling plan = prog_run__plan(budget);

	plan.needs_own_core = machine__clock() == CLOCK_KIND_REAL && (!xdp || can_attach_xdp());
	return plan;
}

struct figure prog_run__figure(const char *test, bool xdp)
{
	bool counts = machine__clock() == CLOCK_KIND_ICOUNT;

	return (struct figure){
		.test = test,
		.prog_type = xdp ? "xdp" : "tc",
		.unit = counts ? "insns" : "ns",
		.resolution = xdp && machine__clock() == CLOCK_KIND_REAL && !can_attach_xdp(),
	};
}

bool prog_run__sample(const struct sampler *sampler, struct samples *out)
{
	int err = sampler__run(sampler, out);

	if (err == -EBUSY)
		printf("signals or other tasks interrupted every attempt at a batch\n");
	if (!err)
		steadiness__check(out);
	errno = -err;
	return ASSERT_OK(err, "sample");
}
