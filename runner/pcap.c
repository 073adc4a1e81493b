// SPDX-License-Identifier: GPL-2.0
/* --packets: reads a capture with libpcap, which files in a kernel tree cannot link. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "helpers/capture.h"
#include "helpers/settings.h"
#include "pcap.h"
#include "runner.h"

#ifdef HAVE_LIBPCAP
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <pcap/pcap.h>
#include <zlib.h>

/* The static binary shares this object and goes without the library. See pcap.mk. */
#pragma weak pcap_close
#pragma weak pcap_datalink
#pragma weak pcap_datalink_val_to_name
#pragma weak pcap_fopen_offline
#pragma weak pcap_geterr
#pragma weak pcap_next_ex

/* Whether all that a rule may read was captured. tcpdump -s keeps only a packet's start. */
static bool has_headers(const struct pcap_pkthdr *header, const __u8 *bytes)
{
	size_t needed = ETH_HLEN;

	if (header->caplen >= ETH_HLEN && (bytes[12] << 8 | bytes[13]) == ETH_P_IP) {
		needed += header->caplen > ETH_HLEN ? 4UL * (bytes[ETH_HLEN] & 0xf) : 0;
		needed = MAX(needed, ETH_HLEN + sizeof(struct ip)) + sizeof(struct tcphdr);
	}
	return header->caplen >= MIN(needed, header->len);
}

/* What was not captured of the payload stays zero. */
static void keep(struct capture *capture, const struct pcap_pkthdr *header, const __u8 *bytes)
{
	struct packet *frame = &capture->frames[capture->nr_frames];

	capture->numbers[capture->nr_frames++] = capture->nr_packets;
	frame->len = header->len;
	memcpy(frame->bytes, bytes, MIN(header->caplen, header->len));
	capture->id = crc32(capture->id, frame->bytes, frame->len);
}

static void sort_packet(struct capture *capture, const struct pcap_pkthdr *header,
			const __u8 *bytes)
{
	unsigned long number = ++capture->nr_packets;

	if (*capture->link_type || header->len < ETH_HLEN)
		capture__omit(capture, OMIT_NOT_ETHERNET, number);
	else if (header->len > ETH_FRAME_LEN)
		capture__omit(capture, OMIT_TOO_LARGE, number);
	else if (!has_headers(header, bytes))
		capture__omit(capture, OMIT_NO_HEADERS, number);
	else if (capture->nr_frames == CAPTURE_MAX_FRAMES)
		capture__omit(capture, OMIT_TOO_MANY, number);
	else
		keep(capture, header, bytes);
}

/* Leaves the name empty for Ethernet. */
static void name_link_type(struct capture *capture, int type)
{
	const char *name = pcap_datalink_val_to_name(type);

	if (!name)
		snprintf(capture->link_type, sizeof(capture->link_type), "link type %d", type);
	else if (type != DLT_EN10MB)
		snprintf(capture->link_type, sizeof(capture->link_type), "%s", name);
}

static void read_capture(struct capture *capture, const char *path)
{
	FILE *file = strcmp(path, "-") ? fopen(path, "re") : stdin;
	char problem[PCAP_ERRBUF_SIZE];
	struct pcap_pkthdr *header;
	const __u8 *bytes;
	pcap_t *pcap;
	int status;

	if (!pcap_fopen_offline)
		errx(EXIT_SETUP, "--packets needs libpcap, which the static binary lacks.\n"
				 "Use the ./test_progs that make builds.");
	if (!file)
		err(EXIT_SETUP, "cannot read %s", path);
	pcap = pcap_fopen_offline(file, problem);
	if (!pcap)
		errx(EXIT_SETUP,
		     "%s is no pcap or pcapng capture: %s.\n"
		     "Unpack it if it is compressed; editcap converts other formats.",
		     path, problem);

	name_link_type(capture, pcap_datalink(pcap));
	while ((status = pcap_next_ex(pcap, &header, &bytes)) == 1)
		sort_packet(capture, header, bytes);
	if (status != PCAP_ERROR_BREAK && feof(file))
		errx(EXIT_SETUP,
		     "%s is cut off after %lu whole packets: %s.\n"
		     "To keep those: tcpdump -r FILE -w whole.pcap",
		     path, capture->nr_packets, pcap_geterr(pcap));
	if (status != PCAP_ERROR_BREAK)
		errx(EXIT_SETUP,
		     "cannot read %s beyond packet %lu: %s.\n"
		     "It is damaged, or holds unlike interfaces: save one interface's packets as pcap.",
		     path, capture->nr_packets, pcap_geterr(pcap));
	pcap_close(pcap);
}
#else
static void read_capture(struct capture *capture, const char *path)
{
	errx(EXIT_SETUP,
	     "--packets needs libpcap, which was missing when this was built.\n"
	     "Install the package libpcap-dev, or run 'make setup'; then run make again.");
}
#endif

/* The name goes into the results, which are UTF-8, and a file's name may be anything. */
static void set_name(struct capture *capture, const char *path)
{
	char *c;

	snprintf(capture->name, sizeof(capture->name), "%s",
		 strcmp(path, "-") ? basename(path) : "stdin");
	for (c = capture->name; *c; c++)
		if (*c < ' ' || *c > '~')
			*c = '?';
}

void pcap__export(const char *path)
{
	int fd = memfd_create("capture", MFD_CLOEXEC);
	struct capture *capture = MAP_FAILED;
	char frames[32];

	if (fd >= 0 && !ftruncate(fd, sizeof(*capture)))
		capture = mmap(NULL, sizeof(*capture), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (capture == MAP_FAILED)
		err(EXIT_SETUP, "no room for the packets of %s", path);

	set_name(capture, path);
	read_capture(capture, path);
	if (!capture->nr_packets)
		errx(EXIT_SETUP, "%s holds no packets", path);
	capture__close(capture);

	snprintf(frames, sizeof(frames), "/proc/self/fd/%d", fd);
	setenv(SETTING_FRAMES, frames, 1);
}
