// SPDX-License-Identifier: GPL-2.0
/* Creates the maps and BTF that all graphs share, and switches the kernel settings they need. */
#include <sys/mman.h>
#include <test_progs.h>
#include <bpf/btf.h>

#include "fuzz.h"

#define JIT_ENABLE "/proc/sys/net/core/bpf_jit_enable"
#define JIT_HARDEN "/proc/sys/net/core/bpf_jit_harden"
#define RCU_EXPEDITED "/sys/kernel/rcu_expedited"
#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define MAP_TYPE_ARENA 33 /* headers before 6.9 lack it */
#define SLAB_OBJECT 1024

/* Returns the setting's one digit, or 0. */
static char read_setting(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char digit;

	if (fd < 0)
		return 0;
	if (read(fd, &digit, 1) != 1)
		digit = 0;
	close(fd);
	return digit;
}

static int write_setting(const char *path, char digit)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC), err;

	if (fd < 0)
		return -errno;
	err = write(fd, &digit, 1) == 1 ? 0 : -errno;
	close(fd);
	return err;
}

int fuzz__use_jit(bool on)
{
	return write_setting(JIT_ENABLE, on ? '1' : '0');
}

bool fuzz__uses_jit(void)
{
	return read_setting(JIT_ENABLE) > '0';
}

int fuzz_kernel__blind(const struct fuzz_kernel *kernel, bool on)
{
	return write_setting(JIT_HARDEN, on ? '2' : kernel->old_harden);
}

/* Create an arena with one page. The value in it shows a program which arena it has read. */
static void open_arena(struct fuzz_kernel *kernel, int index)
{
	LIBBPF_OPTS(bpf_map_create_opts, opts, .map_flags = BPF_F_MMAPABLE);
	int fd = bpf_map_create(MAP_TYPE_ARENA, "arena", 0, 0, 1, &opts);
	__u64 *page;

	kernel->arenas[index].fd = fd;
	if (fd < 0)
		return;
	page = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return;
	*page = FUZZ_ARENA_VALUE(index + 1);
	kernel->arenas[index].page = page;
}

static int find_throw(void)
{
	struct btf *btf = btf__parse_raw(KERNEL_BTF);
	int id = btf ? btf__find_by_name_kind(btf, "bpf_throw", BTF_KIND_FUNC) : 0;

	btf__free(btf);
	return MAX(id, 0);
}

/*
 * Find the max_entries at which a prog array exactly fills its slab object, or 0.
 *
 * Zeroed padding follows most arrays, so a read past the end looks like an empty
 * slot. After an array of this size it finds the next object. Since 1746d0555a87
 * ("bpf: arraymap memory usage"), in 6.4, fdinfo gives an array's exact size.
 */
static __u32 find_slab_filling_entries(void)
{
	int fd = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, NULL, 4, 4, 1, NULL);
	unsigned long size = 0;
	char text[128];
	FILE *info;

	if (fd < 0)
		return 0;
	snprintf(text, sizeof(text), "/proc/self/fdinfo/%d", fd);
	info = fopen(text, "re");
	while (info && fgets(text, sizeof(text), info))
		if (!strncmp(text, "memlock:", strlen("memlock:")))
			size = strtoul(text + strlen("memlock:"), NULL, 10);
	if (info)
		fclose(info);
	close(fd);
	return size && size < SLAB_OBJECT ? 1 + (SLAB_OBJECT - size) / sizeof(void *) : 0;
}

void fuzz_kernel__open(struct fuzz_kernel *kernel)
{
	int i;

	*kernel = (struct fuzz_kernel){
		.old_harden = read_setting(JIT_HARDEN),
		.old_expedited = read_setting(RCU_EXPEDITED),
		.slab_filling_entries = find_slab_filling_entries(),
		.interprets = !fuzz__uses_jit(),
		.throw_id = find_throw(),
		.btf_fd = fuzz__load_types(),
	};
	for (i = 0; i < FUZZ_NR_ARENAS; i++)
		open_arena(kernel, i);
	/* Emptying a slot waits a grace period for each direct jump to it. */
	if (kernel->old_expedited)
		write_setting(RCU_EXPEDITED, '1');

	kernel->state_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "state", 4, sizeof(struct fuzz_state),
					  1, NULL);
}

void fuzz_kernel__close(struct fuzz_kernel *kernel)
{
	int i;

	if (kernel->old_expedited)
		write_setting(RCU_EXPEDITED, kernel->old_expedited);
	for (i = 0; i < FUZZ_NR_ARENAS; i++) {
		if (kernel->arenas[i].page)
			munmap(kernel->arenas[i].page, getpagesize());
		if (kernel->arenas[i].fd >= 0)
			close(kernel->arenas[i].fd);
	}
	if (kernel->state_fd >= 0)
		close(kernel->state_fd);
	if (kernel->btf_fd >= 0)
		close(kernel->btf_fd);
}
