// SPDX-License-Identifier: GPL-2.0
/* Sets up the pipeline that tailcall_traffic times, and proves that it does its work. */
#include <test_progs.h>

#include "../packet.h"
#include "../rules.h"
#include "iperf.h"
#include "pipeline.h"

#define NR_FLOWS 64
#define SADDR_OFFSET (ETH_HLEN + 12)
#define SETTLE_ATTEMPTS 100

static struct bpf_map *map_of(const struct pipeline *p, const char *name)
{
	return bpf_object__find_map_by_name(p->obj, name);
}

/* Point every backend at the receiver or, if elsewhere, at an address that ends in its number. */
static int set_backends(const struct pipeline *p, bool elsewhere)
{
	struct lb_backend backend = { .verdict = elsewhere ? XDP_TX : XDP_PASS };
	int fd = bpf_map__fd(map_of(p, "buckets")), err = 0;
	__u32 bucket;

	memcpy(backend.mac, veth_receiver_mac, ETH_ALEN);
	for (bucket = 0; bucket < NR_BUCKETS && !err; bucket++) {
		backend.number = bucket % NR_BACKENDS;
		if (elsewhere)
			backend.mac[ETH_ALEN - 1] = backend.number;
		err = bpf_map_update_elem(fd, &bucket, &backend, BPF_ANY);
	}
	return err;
}

static int add_service(const struct pipeline *p)
{
	struct lb_service service = { htonl(VETH_RECEIVER_ADDR), htons(IPERF_PORT), IPPROTO_TCP };
	__u32 first_bucket = 0;

	return bpf_map_update_elem(bpf_map__fd(map_of(p, "services")), &service, &first_bucket,
				   BPF_ANY);
}

static int link_stages(const struct pipeline *p)
{
	const struct bpf_map *slots = map_of(p, "slots");
	unsigned int i;
	int err;

	err = chain__set_slot(slots, SLOT_BALANCER,
			      bpf_object__find_program_by_name(p->obj, "balancer"));
	err = err ?: chain__set_slot(slots, SLOT_MERGED, p->merged.progs[0]);
	for (i = 0; i < p->chain.nr_progs && !err; i++)
		err = chain__set_slot(slots, SLOT_CHAIN + i, p->chain.progs[i]);
	return err;
}

int pipeline__load(struct pipeline *p, struct bpf_object *obj, const char *shape)
{
	char chain[32], merged[32];
	int err;

	p->obj = obj;
	snprintf(chain, sizeof(chain), "chain_%s", shape);
	snprintf(merged, sizeof(merged), "merged_%s", shape);
	err = chain__select(&p->chain, obj, chain) ?: chain__select(&p->merged, obj, merged);
	err = err ?: bpf_object__load(obj);
	err = err ?: link_stages(p);
	err = err ?: add_service(p);
	return err ?: set_backends(p, false);
}

int pipeline__entry(const struct pipeline *p, bool merged, bool clocked)
{
	char name[32];

	snprintf(name, sizeof(name), "%s_%s", clocked ? "clock" : "enter",
		 merged ? "merged" : "chain");
	return bpf_program__fd(bpf_object__find_program_by_name(p->obj, name));
}

/* The number of the backend that a flow to the service is sent out to, or -1. */
static int backend_of(int prog_fd, __u16 sport)
{
	struct packet in = packet__build((struct flow){ ordinary_flow.saddr, VETH_RECEIVER_ADDR,
							sport, IPERF_PORT, IPPROTO_TCP,
							ordinary_flow.tcp_flags });
	__u8 out[ETH_FRAME_LEN];
	LIBBPF_OPTS(bpf_test_run_opts, opts, .data_in = in.bytes, .data_size_in = in.len,
		    .data_out = out);

	if (bpf_prog_test_run_opts(prog_fd, &opts) || opts.retval != XDP_TX ||
	    memcmp(out, veth_receiver_mac, ETH_ALEN - 1) != 0 || out[ETH_ALEN - 1] >= NR_BACKENDS)
		return -1;
	return out[ETH_ALEN - 1];
}

static bool verify_balancer(const struct pipeline *p)
{
	int chain = pipeline__entry(p, false, false), merged = pipeline__entry(p, true, false);
	unsigned int used = 0, flow;
	int backend;

	for (flow = 0; flow < NR_FLOWS; flow++) {
		backend = backend_of(chain, ordinary_flow.sport + flow);
		if (backend < 0 || backend != backend_of(merged, ordinary_flow.sport + flow)) {
			PRINT_FAIL("flow %u does not keep to one backend\n", flow);
			return false;
		}
		used |= 1U << backend;
	}
	return ASSERT_EQ(used, (1U << NR_BACKENDS) - 1, "every backend gets flows");
}

bool pipeline__verify(const struct pipeline *p, int nr_rules)
{
	return rules__verify(pipeline__entry(p, false, false), "chain", 0, nr_rules) &&
	       rules__verify(pipeline__entry(p, true, false), "merged", 0, nr_rules) &&
	       ASSERT_OK(set_backends(p, true), "backends elsewhere") && verify_balancer(p) &&
	       ASSERT_OK(set_backends(p, false), "backends here");
}

int pipeline__sum_cpus(const struct bpf_map *map, void *sum)
{
	size_t words = bpf_map__value_size(map) / sizeof(__u64), i;
	int cpus = libbpf_num_possible_cpus(), zero = 0, err;
	__u64 *copies, *total = sum;

	if (cpus < 0)
		return cpus;
	copies = calloc(cpus * words, sizeof(*copies));
	if (!copies)
		return -ENOMEM;
	err = bpf_map_lookup_elem(bpf_map__fd(map), &zero, copies);
	memset(total, 0, words * sizeof(*total));
	for (i = 0; i < cpus * words; i++)
		total[i % words] += copies[i];
	free(copies);
	return err;
}

static __u64 balanced(const struct pipeline_counts *c)
{
	__u64 sum = 0;
	size_t i;

	for (i = 0; i < NR_BACKENDS; i++)
		sum += c->balanced[i];
	return sum;
}

/* Read until the counts add up: a late FIN or ARP query may be in the pipeline on another CPU. */
int pipeline__count(const struct pipeline *p, struct pipeline_counts *c)
{
	int attempt, err;

	for (attempt = 0; attempt < SETTLE_ATTEMPTS; attempt++) {
		err = pipeline__sum_cpus(map_of(p, "counts"), c);
		if (err || c->entered == c->dropped + c->lost + c->bypassed + balanced(c))
			return err;
		usleep(1000);
	}
	printf("packets entered the pipeline and left no trace\n");
	return -EBADMSG;
}

static bool has_sample_from_sender(const struct pipeline *p)
{
	__u32 sender = htonl(VETH_SENDER_ADDR), i;
	struct packet_sample sample;

	for (i = 0; i < NR_SAMPLES; i++)
		if (!bpf_map_lookup_elem(bpf_map__fd(map_of(p, "samples")), &i, &sample) &&
		    !memcmp(sample.bytes + SADDR_OFFSET, &sender, sizeof(sender)))
			return true;
	return false;
}

int pipeline__prove(const struct pipeline *p, const struct pipeline_counts *before,
		    struct pipeline_counts *c, double bytes)
{
	const char *fault = NULL;
	size_t i;

	for (i = 0; i < sizeof(*c) / sizeof(__u64); i++)
		((__u64 *)c)[i] -= ((const __u64 *)before)[i];

	if (c->dropped)
		fault = "a rule dropped traffic";
	else if (c->lost)
		fault = "a tail call fell through";
	else if ((double)balanced(c) * ETH_DATA_LEN < bytes)
		fault = "traffic went round the pipeline";
	else if (bytes && (!c->sampled || !has_sample_from_sender(p)))
		fault = "the sampler kept no packet of the sender's";
	if (!fault)
		return 0;
	printf("%s: %.0f bytes arrived; %llu packets entered, %llu were sampled, %llu dropped, "
	       "%llu lost and %llu balanced\n",
	       fault, bytes, (unsigned long long)c->entered, (unsigned long long)c->sampled,
	       (unsigned long long)c->dropped, (unsigned long long)c->lost,
	       (unsigned long long)balanced(c));
	return -EBADMSG;
}
