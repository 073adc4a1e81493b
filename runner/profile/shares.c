// SPDX-License-Identifier: GPL-2.0
/* Finds where the time goes: gives each perf sample to a program, and to a part of it. */
#include <test_progs.h>

#include "helpers/arch/frame.h"
#include "helpers/clock.h"
#include "helpers/counter.h"
#include "memory.h"
#include "shares.h"

/* About 2,000 samples a second. It is prime, so as not to keep step with the kernel's timers. */
#define PERIOD_NS 499979
#define RING_SIZE (256 << 10)
#define CALIBRATION_NS 20000000

static const char *const part_names[NR_PARTS] = {
	"own", "helpers", "direct_sites", "indirect_sites", "thunks", "prologue",
};

/* How fast a busy core counts cycles, or 0 if there is no PMU or its counter stands still. */
static double cycles_per_ns(void)
{
	int fd = counter__open(&counter_events[0]);
	unsigned long long start = clock__now();
	struct counter_reading reading = {};

	if (fd < 0)
		return 0;
	while (clock__now() - start < CALIBRATION_NS)
		;
	counter__read(fd, &reading);
	close(fd);
	return reading.running ? (double)reading.value / (double)reading.running : 0;
}

/* Each sample is to stand for PERIOD_NS of one CPU's time, whichever event makes it. */
static int open_events(struct shares *s)
{
	const struct frame_reader *frames = arch__frame_reader();
	struct perf_event_attr attr = {
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.sample_period = (__u64)(cycles_per_ns() * PERIOD_NS),
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN,
		.sample_regs_intr = frames ? frames->regs : 0,
		.exclude_user = true,
		.exclude_guest = true,
		.exclude_callchain_user = true,
		.pinned = true, /* to share a counter with others would lose samples unnoticed */
	};

	if (attr.sample_regs_intr)
		attr.sample_type |= PERF_SAMPLE_REGS_INTR;
	s->counts_cycles = attr.sample_period && !events__open(&s->events, attr);
	if (s->counts_cycles)
		return 0;
	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_CPU_CLOCK;
	attr.sample_period = PERIOD_NS;
	return events__open(&s->events, attr);
}

static void find_interrupt_entries(struct shares *s)
{
	static const char *const names[][2] = {
		{ " __irqentry_text_start\n", " __irqentry_text_end\n" },
		{ " __softirqentry_text_start\n", " __softirqentry_text_end\n" },
	};
	FILE *file = fopen("/proc/kallsyms", "re");
	char line[600];
	size_t i;

	while (file && fgets(line, sizeof(line), file) && !strstr(line, " _etext\n")) {
		for (i = 0; i < ARRAY_SIZE(names); i++) {
			if (strstr(line, names[i][0]))
				s->interrupts[i].start = strtoull(line, NULL, 16);
			if (strstr(line, names[i][1]))
				s->interrupts[i].end = strtoull(line, NULL, 16);
		}
	}
	if (file)
		fclose(file);
}

void shares__open(struct shares *s, const struct tracker *tracker)
{
	int error;

	*s = (struct shares){ .tracker = tracker };
	s->programs = zeroed(GRAPH_MAX_PROGRAMS, sizeof(*s->programs));
	error = open_events(s);
	if (error == -EACCES || error == -EPERM)
		errx(EXIT_SETUP,
		     "sampling every CPU needs CAP_PERFMON, or the sysctl kernel.perf_event_paranoid "
		     "below 1. A seccomp filter or a security module may also deny perf_event_open().");
	if (error)
		errx(EXIT_SETUP, "cannot sample the CPUs: %s. That needs CONFIG_PERF_EVENTS.",
		     strerror(-error));
	events__map(&s->events, RING_SIZE);
	find_interrupt_entries(s);
	thunks__all(); /* the first call is slow */
}

static void read_lines(struct program_samples *counts, const struct program *program, int fd)
{
	__u64 *addrs = zeroed(program->nr_lines, sizeof(*addrs));
	struct bpf_prog_info info;
	__u32 len = sizeof(info), i;

	memset(&info, 0, sizeof(info));
	info.nr_jited_line_info = program->nr_lines;
	info.jited_line_info_rec_size = sizeof(*addrs);
	info.jited_line_info = (unsigned long)addrs;
	counts->lines = zeroed(program->nr_lines, sizeof(*counts->lines));
	if (program->nr_lines && !bpf_obj_get_info_by_fd(fd, &info, &len))
		for (i = 0; i < program->nr_lines && addrs[i]; i++)
			counts->lines[counts->nr_lines++] =
				(struct line_samples){ addrs[i], program->lines[i].insn_off };
	sort_by_address(counts->lines, counts->nr_lines, sizeof(*counts->lines));
	free(addrs);
}

/* Count a sample that was taken just before addr would have run, in the code of range. */
static void count(struct shares *s, const struct code_range *range, __u64 addr, enum part part)
{
	struct program_samples *counts = &s->programs[range->program];
	struct line_samples *line;

	if (!counts->lines)
		read_lines(counts, &s->tracker->graph->programs[range->program],
			   s->tracker->programs[range->program].fd);
	counts->parts[part]++;
	line = (void *)last_at_or_below(counts->lines, counts->nr_lines, sizeof(*line),
					MAX(addr - 1, range->start));
	if (line && line->start >= range->start)
		line->samples++;
}

/*
 * A sample names the instruction that was to run next, so its time belongs to the one
 * before. That moves the ends of a site, and of the prologue, by one instruction.
 */
static enum part part_at(const struct shares *s, const struct code_range *range, __u64 addr)
{
	const struct function *function = tracker__function(s->tracker, range->program,
							    range->function);
	__u64 offset = addr - range->start;
	const struct site *site;

	if (!range->function && offset <= function->prologue_end)
		return PART_PROLOGUE;
	for (site = function->sites; site < function->sites + function->nr_sites; site++)
		if (offset > site->start && offset < site->end)
			return site->jump == JUMP_DIRECT ? PART_DIRECT_SITES : PART_INDIRECT_SITES;
	return PART_OWN;
}

/*
 * Count a sample in a thunk that a tail call has jumped to. No call chain leads from there
 * to a program, but a register holds the target. A tail call enters a main function past
 * its start, and a call from the kernel enters at its start.
 */
static bool count_in_thunk(struct shares *s, __u64 ip, const __u64 *regs)
{
	const struct frame_reader *frames = arch__frame_reader();
	const struct code_range *range;
	const struct thunk *thunk;
	__u64 target;

	for (thunk = thunks__all(); thunk->addr; thunk++) {
		if (ip - thunk->addr >= THUNK_LEN || thunk->returns)
			continue;
		target = frames->thunk_target(thunk->name, regs);
		range = tracker__code_at(s->tracker, target);
		if (!range || range->function || target == range->start)
			continue;
		count(s, range, target, PART_THUNKS);
		return true;
	}
	return false;
}

static bool enters_an_interrupt(const struct shares *s, __u64 addr)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(s->interrupts); i++)
		if (addr >= s->interrupts[i].start && addr < s->interrupts[i].end)
			return true;
	return false;
}

struct sample {
	struct perf_event_header header;
	__u64 ip, nr_callers;
	__u64 callers[]; /* followed by the registers' ABI, and then the registers */
};

static void take_sample(struct shares *s, const struct sample *sample)
{
	const struct code_range *range = tracker__code_at(s->tracker, sample->ip);
	const __u64 *caller, *end = sample->callers + sample->nr_callers;
	const struct frame_reader *frames = arch__frame_reader();

	if (range) {
		count(s, range, sample->ip, part_at(s, range, sample->ip));
		return;
	}
	if (frames && frames->thunk_target && *end && count_in_thunk(s, sample->ip, end + 1))
		return;
	/* An interrupt's time is not that of the program that it has interrupted. */
	for (caller = sample->callers; caller < end && !enters_an_interrupt(s, *caller); caller++) {
		range = tracker__code_at(s->tracker, *caller);
		if (range) {
			count(s, range, *caller, PART_HELPERS);
			return;
		}
	}
}

static void handle_record(void *ctx, int cpu, const struct perf_event_header *record)
{
	const struct {
		__u64 id, count;
	} *lost = (const void *)(record + 1);
	struct shares *s = ctx;

	if (record->type == PERF_RECORD_SAMPLE)
		take_sample(s, (const void *)record);
	else if (record->type == PERF_RECORD_LOST)
		s->lost += lost->count;
	else if (record->type == PERF_RECORD_THROTTLE)
		s->throttled++;
}

void shares__drain(struct shares *s)
{
	events__drain(&s->events, handle_record, s);
}

/*
 * If a pinned event finds no free counter, the kernel stops it for good. Only a read shows
 * that, by returning no bytes: see __perf_read().
 */
void shares__check_counters(const struct shares *s)
{
	__u64 value;
	int cpu;

	for_each_open_cpu(cpu, &s->events)
		if (!read(s->events.fds[cpu], &value, sizeof(value)))
			errx(EXIT_SETUP,
			     "CPU %d was not sampled throughout, because other perf sessions hold "
			     "all its counters. End one of them, and profile again.",
			     cpu);
}

bool shares__has_samples(const struct shares *s, __u32 program)
{
	return s->programs[program].lines;
}

static void write_program(const struct program_samples *counts, __u32 index, struct json *json)
{
	const struct line_samples *line;
	enum part part;

	json__open(json, NULL, '{');
	json__number(json, "program", index);
	for (part = 0; part < NR_PARTS; part++)
		json__number(json, part_names[part], (double)counts->parts[part]);
	json__open(json, "lines", '[');
	for (line = counts->lines; line < counts->lines + counts->nr_lines; line++) {
		if (!line->samples)
			continue;
		json__open(json, NULL, '[');
		json__number(json, NULL, line->insn);
		json__number(json, NULL, (double)line->samples);
		json__close(json, ']');
	}
	json__close(json, ']');
	json__close(json, '}');
}

/* The time that one sample stands for. Without high-resolution timers, ours fires only at a tick. */
static double period_ns(const struct shares *s)
{
	struct timespec step = {};

	clock_getres(CLOCK_MONOTONIC, &step);
	return s->counts_cycles ? PERIOD_NS : (double)MAX(PERIOD_NS, step.tv_nsec);
}

void shares__write(const struct shares *s, struct json *json)
{
	const struct frame_reader *frames = arch__frame_reader();
	__u32 i;

	json__string(json, "event", s->counts_cycles ? "cycles" : "timer");
	json__bool(json, "sees_irqs_off", s->counts_cycles && frames && frames->pmu_is_nmi);
	json__number(json, "cpus", s->events.nr_open);
	json__number(json, "period_ns", period_ns(s));
	json__number(json, "lost", (double)s->lost);
	json__number(json, "throttled", (double)s->throttled);
	json__open(json, "samples", '[');
	for (i = 0; i < s->tracker->nr_programs; i++)
		if (shares__has_samples(s, i))
			write_program(&s->programs[i], i, json);
	json__close(json, ']');
}

void shares__free(struct shares *s)
{
	__u32 i;

	events__close(&s->events);
	for (i = 0; i < s->tracker->nr_programs; i++)
		free(s->programs[i].lines);
	free(s->programs);
}
