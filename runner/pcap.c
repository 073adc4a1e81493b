// SPDX-License-Identifier: GPL-2.0
/* --packets: reads a capture with libpcap, which files in a kernel tree cannot link. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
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
#include <pcap/sll.h>
#include <zlib.h>

/* The static binary shares this object and goes without the library. See pcap.mk. */
#pragma weak pcap_close
#pragma weak pcap_datalink
#pragma weak pcap_datalink_val_to_name
#pragma weak pcap_fopen_offline
#pragma weak pcap_geterr
#pragma weak pcap_next_ex

/* A packet as Ethernet would have carried it. The bytes past those captured are zero. */
struct frame {
	size_t len, captured;
	__u8 bytes[ETH_FRAME_LEN];
};

static __u16 be16_at(const __u8 *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

/* The links other than Ethernet whose packets can be timed. */
static const struct link {
	int type;
	size_t header_len;
	size_t protocol_at; /* where there is a header */
} links[] = {
	{ DLT_LINUX_SLL, SLL_HDR_LEN, offsetof(struct sll_header, sll_protocol) },
	{ DLT_LINUX_SLL2, SLL2_HDR_LEN, offsetof(struct sll2_header, sll2_protocol) },
	{ DLT_RAW },
	{ DLT_IPV4 },
	{ DLT_IPV6 },
};

static const struct link *find_link(int type)
{
	size_t i;

	for (i = 0; i < sizeof(links) / sizeof(*links); i++)
		if (links[i].type == type)
			return &links[i];
	return NULL;
}

/* Below ETH_P_802_3_MIN if there is none, as for netlink or CAN. */
static __u16 ether_type(const struct link *link, const __u8 *bytes)
{
	if (link->header_len)
		return be16_at(bytes + link->protocol_at);
	switch (bytes[0] >> 4) {
	case 4:
		return ETH_P_IP;
	case 6:
		return ETH_P_IPV6;
	default:
		return 0;
	}
}

/* Put a packet, less its first @skip bytes, at @offset in the frame. */
static void fill_frame(struct frame *frame, size_t offset, const struct pcap_pkthdr *header,
		       const __u8 *bytes, size_t skip)
{
	frame->len = offset + header->len - skip;
	frame->captured = offset + MIN(header->caplen, header->len) - skip;
	memcpy(frame->bytes + offset, bytes + skip,
	       MIN(frame->captured, sizeof(frame->bytes)) - offset);
}

/* Leaves the frame empty if Ethernet could not carry the packet. */
static void make_frame(struct frame *frame, int link_type, const struct pcap_pkthdr *header,
		       const __u8 *bytes)
{
	const struct link *link = find_link(link_type);
	__be16 protocol;

	if (link_type == DLT_EN10MB) {
		fill_frame(frame, 0, header, bytes, 0);
		return;
	}
	if (!link || MIN(header->caplen, header->len) < MAX(link->header_len, 1) ||
	    ether_type(link, bytes) < ETH_P_802_3_MIN)
		return;
	protocol = htons(ether_type(link, bytes));
	memcpy(frame->bytes + offsetof(struct ethhdr, h_proto), &protocol, sizeof(protocol));
	fill_frame(frame, ETH_HLEN, header, bytes, link->header_len);
}

/* Whether all that a rule may read was captured. tcpdump -s keeps only a packet's start. */
static bool has_headers(const struct frame *frame)
{
	size_t needed = ETH_HLEN;

	if (be16_at(frame->bytes + offsetof(struct ethhdr, h_proto)) == ETH_P_IP)
		needed += MAX(4UL * (frame->bytes[ETH_HLEN] & 0xf), sizeof(struct ip)) +
			  sizeof(struct tcphdr);
	return frame->captured >= MIN(needed, frame->len);
}

static void keep(struct capture *capture, const struct frame *frame)
{
	struct packet *packet = &capture->frames[capture->nr_frames];

	capture->numbers[capture->nr_frames++] = capture->nr_packets;
	packet->len = frame->len;
	memcpy(packet->bytes, frame->bytes, frame->len);
	capture->id = crc32(capture->id, packet->bytes, packet->len);
}

static void sort_packet(struct capture *capture, int link_type, const struct pcap_pkthdr *header,
			const __u8 *bytes)
{
	unsigned long number = ++capture->nr_packets;
	struct frame frame = {};

	make_frame(&frame, link_type, header, bytes);
	if (frame.len < ETH_HLEN)
		capture__omit(capture, OMIT_NOT_ETHERNET, number);
	else if (frame.len > ETH_FRAME_LEN)
		capture__omit(capture, OMIT_TOO_LARGE, number);
	else if (!has_headers(&frame))
		capture__omit(capture, OMIT_NO_HEADERS, number);
	else if (capture->nr_frames == CAPTURE_MAX_FRAMES)
		capture__omit(capture, OMIT_TOO_MANY, number);
	else
		keep(capture, &frame);
}

/* Leaves the name empty for Ethernet. */
static void name_link_type(struct capture *capture, int type)
{
	const char *name = pcap_datalink_val_to_name(type);

	if (!name)
		snprintf(capture->link_type, sizeof(capture->link_type), "link type %d", type);
	else if (type != DLT_EN10MB)
		snprintf(capture->link_type, sizeof(capture->link_type), "%s", name);
	capture->reframed = find_link(type);
}

struct input {
	const char *path;
	gzFile gz;
};

static ssize_t read_input(void *cookie, char *buf, size_t size)
{
	const struct input *input = cookie;
	int len = gzread(input->gz, buf, size), status;
	const char *problem = gzerror(input->gz, &status);

	if (status == Z_ERRNO)
		err(EXIT_SETUP, "cannot read %s", input->path);
	/* zlib's message starts with its own name for the descriptor. */
	if (status != Z_OK)
		errx(EXIT_SETUP, "cannot unpack %s%s", input->path, strstr(problem, ": ") ?: "");
	return len;
}

/* zlib unpacks what is gzipped, and passes on anything else as it is. */
static FILE *open_input(struct input *input)
{
	int fd = strcmp(input->path, "-") ? open(input->path, O_RDONLY | O_CLOEXEC) :
					    dup(STDIN_FILENO);
	FILE *file = NULL;

	if (fd >= 0)
		input->gz = gzdopen(fd, "r");
	if (input->gz)
		file = fopencookie(input, "r", (cookie_io_functions_t){ .read = read_input });
	if (!file)
		err(EXIT_SETUP, "cannot read %s", input->path);
	return file;
}

static void read_capture(struct capture *capture, const char *path)
{
	struct input input = { .path = path };
	char problem[PCAP_ERRBUF_SIZE];
	struct pcap_pkthdr *header;
	const __u8 *bytes;
	pcap_t *pcap;
	FILE *file;
	int status;

	if (!pcap_fopen_offline)
		errx(EXIT_SETUP, "--packets needs libpcap, which the static binary lacks.\n"
				 "Use the ./test_progs that make builds, or vmtest.sh --packets.");
	file = open_input(&input);
	pcap = pcap_fopen_offline(file, problem);
	if (!pcap)
		errx(EXIT_SETUP,
		     "%s is no pcap or pcapng capture: %s.\n"
		     "To convert another format: editcap -F pcap FILE converted.pcap",
		     path, problem);

	name_link_type(capture, pcap_datalink(pcap));
	while ((status = pcap_next_ex(pcap, &header, &bytes)) == 1)
		sort_packet(capture, pcap_datalink(pcap), header, bytes);
	if (status != PCAP_ERROR_BREAK && feof(file))
		errx(EXIT_SETUP,
		     "%s is cut off after %lu whole packets: %s.\n"
		     "To keep those: tcpdump -r FILE -w whole.pcap",
		     path, capture->nr_packets, pcap_geterr(pcap));
	if (status != PCAP_ERROR_BREAK)
		errx(EXIT_SETUP,
		     "cannot read %s beyond packet %lu: %s.\n"
		     "It is damaged, or holds unlike interfaces. To convert it, if they differ in\n"
		     "  snapshot length: editcap -F pcap FILE converted.pcap\n"
		     "  link type:       tshark -r FILE -Y eth -w - | editcap -F pcap -T ether - converted.pcap",
		     path, capture->nr_packets, pcap_geterr(pcap));
	pcap_close(pcap);
	gzclose(input.gz);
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
