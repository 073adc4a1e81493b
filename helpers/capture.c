// SPDX-License-Identifier: GPL-2.0
#include <sys/mman.h>
#include <sys/stat.h>
#include <test_progs.h>

#include "capture.h"
#include "machine.h"
#include "prog_run.h"
#include "summary.h"

#define TEXT(number) #number
#define NUMBER(macro) TEXT(macro)

static const char *const reasons[NR_OMISSIONS] = {
	[OMIT_NOT_ETHERNET] = "not Ethernet",
	[OMIT_TOO_LARGE] = "too large (over " NUMBER(ETH_FRAME_LEN) " bytes)",
	[OMIT_NO_HEADERS] = "captured without all their headers",
	[OMIT_TOO_SHORT] = "too short for the kernel to run",
	[OMIT_TOO_MANY] = "after the first " NUMBER(CAPTURE_MAX_FRAMES) " usable",
	[OMIT_DROPPED] = "dropped by a rule",
};

void capture__omit(struct capture *capture, enum omission why, unsigned long number)
{
	struct tally *tally = &capture->omitted[why];

	if (tally->count < CAPTURE_NAMED)
		tally->first[tally->count] = number;
	tally->count++;
}

struct capture *capture__open(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct capture *capture = MAP_FAILED;
	struct stat st;

	if (fd < 0)
		return NULL;
	errno = EBADMSG;
	if (!fstat(fd, &st) && st.st_size == sizeof(*capture))
		capture = mmap(NULL, sizeof(*capture), PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	close(fd);
	return capture == MAP_FAILED ? NULL : capture;
}

void capture__close(struct capture *capture)
{
	if (capture)
		munmap(capture, sizeof(*capture));
}

static void move_frame(struct capture *capture, size_t to, size_t from)
{
	capture->numbers[to] = capture->numbers[from];
	memmove(&capture->frames[to], &capture->frames[from], sizeof(struct packet));
}

/* For a tc program, the kernel refuses a frame that ends within its IP header. */
int capture__keep_runnable(struct capture *capture, int prog_fd)
{
	size_t i, kept = 0;
	long result;

	for (i = 0; i < capture->nr_frames; i++) {
		result = prog_run__once(prog_fd, &capture->frames[i]);
		if (result == -EINVAL)
			capture__omit(capture, OMIT_TOO_SHORT, capture->numbers[i]);
		else if (result < 0)
			return (int)result;
		else
			move_frame(capture, kept++, i);
	}
	capture->nr_frames = kept;
	return 0;
}

int capture__keep_passing(struct capture *capture, int prog_fd)
{
	size_t i, kept = 0;
	long verdict;

	for (i = 0; i < capture->nr_frames; i++) {
		verdict = prog_run__once(prog_fd, &capture->frames[i]);
		if (verdict == XDP_DROP) {
			capture__omit(capture, OMIT_DROPPED, capture->numbers[i]);
		} else if (verdict == XDP_PASS) {
			move_frame(capture, kept++, i);
		} else {
			printf("packet %lu was neither passed nor dropped: %ld\n",
			       capture->numbers[i], verdict);
			return -EBADMSG;
		}
	}
	capture->nr_frames = kept;
	return 0;
}

static void describe_omission(const struct capture *capture, enum omission why, const char *test)
{
	const struct tally *tally = &capture->omitted[why];
	char numbers[CAPTURE_NAMED * 24], link[48] = "";
	size_t i, len = 0;

	if (!tally->count)
		return;
	for (i = 0; i < MIN(tally->count, CAPTURE_NAMED); i++)
		len += snprintf(numbers + len, sizeof(numbers) - len, "%s%lu", i ? ", " : "",
				tally->first[i]);
	if (why == OMIT_NOT_ETHERNET && *capture->link_type && !capture->reframed)
		snprintf(link, sizeof(link), " but %s", capture->link_type);
	summary__note(test, "  not timed: %lu %s%s: no. %s%s", tally->count, reasons[why], link,
		      numbers, tally->count > CAPTURE_NAMED ? ", ..." : "");
}

void capture__describe_omissions(const struct capture *capture, const char *test)
{
	enum omission why;

	if (capture->reframed)
		summary__note(test,
			      "  The link is %s, so each is behind a made-up Ethernet header.",
			      capture->link_type);
	for (why = 0; why < NR_OMISSIONS; why++)
		describe_omission(capture, why, test);
}

void capture__describe(const struct capture *capture, const char *test, const char *label)
{
	const __be16 ipv4 = htons(ETH_P_IP);
	size_t i, others = 0;

	summary__note(test, "%s: %zu of the %lu packets in %s are %s.", label, capture->nr_frames,
		      capture->nr_packets, capture->name,
		      machine__clock() == CLOCK_KIND_REAL ? "timed, one run at a time" :
							    "run; timing them takes KVM");
	capture__describe_omissions(capture, test);
	for (i = 0; i < capture->nr_frames; i++)
		others += memcmp(capture->frames[i].bytes + 2L * ETH_ALEN, &ipv4, sizeof(ipv4)) !=
			  0;
	if (others)
		summary__note(test,
			      "  %zu of the timed are not untagged IPv4, and pass each ruleset "
			      "before its first rule.",
			      others);
}
