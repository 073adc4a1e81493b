// SPDX-License-Identifier: GPL-2.0
/*
 * Decides whether an object may run on a kernel that must not crash. Only what is known
 * to be harmless on every supported kernel may. All else is sent to a guest.
 */
#include <fnmatch.h>
#include <sys/utsname.h>
#include <test_progs.h>

#include "../machine.h"
#include "object.h"

/*
 * These touch only the packet, the object's own maps and our empty network namespace,
 * and leave nothing that runs later. The kernel adds no more helpers, so a pattern
 * cannot come to match a new one. It does add kfuncs, which are named in full.
 */
static const char *const harmless_calls[] = {
	/* maps and control flow */
	"bpf_map_lookup_*elem",
	"bpf_map_update_elem",
	"bpf_map_delete_elem",
	"bpf_map_push_elem",
	"bpf_map_pop_elem",
	"bpf_map_peek_elem",
	"bpf_spin_lock",
	"bpf_spin_unlock",
	"bpf_tail_call",
	"bpf_loop",
	"bpf_for_each_map_elem",
	/* output; code.c has taken out the calls that print */
	"bpf_ringbuf_*",
	"bpf_perf_event_output",
	"bpf_trace_*printk",
	/* the packet */
	"bpf_skb_load_bytes*",
	"bpf_skb_store_bytes",
	"bpf_skb_pull_data",
	"bpf_skb_change_*",
	"bpf_skb_adjust_room",
	"bpf_skb_vlan_p*",
	"bpf_skb_[gs]et_tunnel_*",
	"bpf_skb_ecn_set_ce",
	"bpf_skb_set_tstamp",
	"bpf_skb_get_xfrm_state",
	"bpf_skb_*cgroup*",
	"bpf_xdp_adjust_*",
	"bpf_xdp_load_bytes",
	"bpf_xdp_store_bytes",
	"bpf_xdp_get_buff_len",
	"bpf_csum_*",
	"bpf_l[34]_csum_replace",
	"bpf_get_hash_recalc",
	"bpf_set_hash*",
	"bpf_get_route_realm",
	"bpf_get_cgroup_classid",
	/* routes and sockets */
	"bpf_redirect*",
	"bpf_clone_redirect",
	"bpf_fib_lookup",
	"bpf_check_mtu",
	"bpf_sk*_lookup_*",
	"bpf_sk_release",
	"bpf_sk_assign",
	"bpf_sk_fullsock",
	"bpf_skc_to_*",
	"bpf_tcp_sock",
	"bpf_get_listener_sock",
	"bpf_get_socket_*",
	"bpf_get_netns_cookie",
	"bpf_tcp_*_syncookie*",
	/* clocks, numbers and strings */
	"bpf_ktime_get_*ns",
	"bpf_jiffies64",
	"bpf_get_prandom_u32",
	"bpf_get_smp_processor_id",
	"bpf_get_numa_node_id",
	"bpf_get_current_pid_tgid",
	"bpf_snprintf",
	"bpf_strncmp",
	"bpf_strto*l",
	"bpf_probe_read_kernel*",
	"bpf_dynptr_from_mem",
	"bpf_dynptr_read",
	"bpf_dynptr_write",
	"bpf_dynptr_data",
	/* kfuncs */
	"bpf_dynptr_from_skb",
	"bpf_dynptr_from_xdp",
	"bpf_dynptr_slice",
	"bpf_dynptr_slice_rdwr",
	"bpf_skb_ct_lookup",
	"bpf_xdp_ct_lookup",
	"bpf_ct_release",
};

static const enum bpf_map_type harmless_maps[] = {
	BPF_MAP_TYPE_ARRAY,	   BPF_MAP_TYPE_PERCPU_ARRAY, BPF_MAP_TYPE_HASH,
	BPF_MAP_TYPE_PERCPU_HASH,  BPF_MAP_TYPE_LRU_HASH,     BPF_MAP_TYPE_LRU_PERCPU_HASH,
	BPF_MAP_TYPE_LPM_TRIE,	   BPF_MAP_TYPE_BLOOM_FILTER, BPF_MAP_TYPE_QUEUE,
	BPF_MAP_TYPE_STACK,	   BPF_MAP_TYPE_RINGBUF,      BPF_MAP_TYPE_PERF_EVENT_ARRAY,
	BPF_MAP_TYPE_PROG_ARRAY,   BPF_MAP_TYPE_CGROUP_ARRAY, BPF_MAP_TYPE_ARRAY_OF_MAPS,
	BPF_MAP_TYPE_HASH_OF_MAPS, BPF_MAP_TYPE_DEVMAP,	      BPF_MAP_TYPE_DEVMAP_HASH,
	BPF_MAP_TYPE_CPUMAP,	   BPF_MAP_TYPE_XSKMAP,	      BPF_MAP_TYPE_SOCKMAP,
	BPF_MAP_TYPE_SOCKHASH,
};

static int send_to_guest(const struct object *o, const char *subject, const char *why,
			 const char *detail)
{
	summary__skip(OBJECT_TEST,
		      "%s %s%s.\nRun it in a guest, with the same options: ./vmtest.sh -k v6.12 "
		      "--object %s",
		      subject, why, detail, o->parts[0]->file.path);
	return -EREPORTED;
}

static bool is_harmless_call(const char *name)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(harmless_calls); i++)
		if (!fnmatch(harmless_calls[i], name, 0))
			return true;
	return false;
}

/*
 * Until ff672c67ee76 ("bpf, x86: Fix tail call count offset calculation on bpf2bpf call",
 * 5.19) a subprogram could get a wrong count, so that a chain which loops never ended.
 */
static bool subprogs_get_the_count(void)
{
	unsigned long major, minor;
	struct utsname uts;
	char *end;

	uname(&uts);
	major = strtoul(uts.release, &end, 10);
	minor = *end ? strtoul(end + 1, NULL, 10) : 0;
	return major > 5 || (major == 5 && minor >= 19);
}

/* Returns NULL if the program's calls and jumps have a shape that is known to be safe. */
static const char *doubt_on_shape(const struct object_program *program)
{
	const struct code *code = program->code;

	if (code->has_unknown_insn)
		return "has a call or a jump that cannot be followed, so it is not known to be safe";
	/* 6.12 reads the count through whatever the helper left in rax. */
	if (code->chain_from_callback)
		return "makes a tail call in a callback, which can crash a kernel";
	if (code->nested_callbacks)
		return "has a callback within a callback, which can loop for long enough to hang a kernel";
	if (code->loop_in_callback)
		return "may loop within a callback, which can take long enough to stall a kernel";
	/*
	 * A chain that a subprogram starts returns to that subprogram's caller, which may
	 * start another. Until 116e04ba1459 ("bpf, x64: Fix tailcall hierarchy", 6.12) each
	 * got a count of its own, so that a run could make 2^33 calls or more.
	 */
	if (code->chains > 1)
		return "may start several chains from subprograms, which can hang a kernel";
	if (code->chain_from_subprog && program->is_target && !subprogs_get_the_count())
		return "makes a tail call in a subprogram, and before 5.19 a loop of those may never end";
	return NULL;
}

static int check_program(const struct object *o, const struct object_program *program)
{
	const char *doubt = doubt_on_shape(program), *name = program->code->name;
	const struct names *calls = &program->code->calls;
	size_t i;

	if (doubt)
		return send_to_guest(o, name, doubt, "");
	for (i = 0; i < calls->n; i++)
		if (!is_harmless_call(calls->items[i]))
			return send_to_guest(o, name,
					     "calls something that is not known to be safe here: ",
					     calls->items[i]);
	return 0;
}

/* A rough figure, of the memory that the kernel takes as it creates the map. */
static double bytes_of(const struct bpf_map *map)
{
	const char *type = libbpf_bpf_map_type_str(bpf_map__type(map));
	double entry = roundup((size_t)bpf_map__value_size(map), 8);

	if (strstr(type, "percpu"))
		entry *= libbpf_num_possible_cpus();
	if (strstr(type, "hash"))
		entry += bpf_map__key_size(map) + 64;
	if (bpf_map__map_flags(map) & BPF_F_NO_PREALLOC)
		entry = bpf_map__type(map) == BPF_MAP_TYPE_LPM_TRIE ? 0 : 16;
	else if (!entry)
		entry = 1;
	return entry * bpf_map__max_entries(map);
}

/* Up to four loads' maps can be alive at once: two objects', and two of attached XDP programs. */
static int check_maps(const struct object *o)
{
	double room = (double)sysconf(_SC_PHYS_PAGES) * getpagesize() / 8;
	const struct object_map *map;
	size_t i;

	for (map = o->maps; map < o->maps + o->nr_maps; map++) {
		if (!map->map)
			continue;
		for (i = 0; i < ARRAY_SIZE(harmless_maps) && harmless_maps[i] != map->type; i++)
			;
		if (i == ARRAY_SIZE(harmless_maps))
			return send_to_guest(o, map->name,
					     "is a map of a type that is not known to be safe here",
					     "");
		room -= bytes_of(map->map);
	}
	if (room < 0)
		return send_to_guest(
			o, o->name,
			"has maps that would take over an eighth of this machine's memory", "");
	return 0;
}

int object__check_code(const struct object *o)
{
	const struct object_program *program;
	int err = 0;

	if (machine__is_disposable())
		return 0;
	for (program = o->programs; program < o->programs + o->nr_programs && !err; program++)
		if (program->wanted)
			err = check_program(o, program);
	return err ?: check_maps(o);
}

static bool is_compiled(const struct object_program *program)
{
	struct bpf_prog_info info = {};
	__u32 len = sizeof(info);

	return !bpf_obj_get_info_by_fd(object_program__fd(program), &info, &len) &&
	       info.jited_prog_len;
}

/* A guest is spared the interpreter's known panic too, which would pass for a new fault. */
int object__check_loaded(const struct object *o)
{
	const struct object_program *program;

	for (program = o->programs; program < o->programs + o->nr_programs; program++) {
		if (!program->wanted || !program->is_target)
			continue;
		if (!chain__is_safe_target(program->prog))
			return chain__check(-EUNSAFE, OBJECT_TEST) ? 0 : -EREPORTED;
		if (!machine__is_disposable() && !is_compiled(program))
			return send_to_guest(o, program->code->name,
					     "would be interpreted, which is not known to be safe",
					     "");
	}
	return 0;
}
