// SPDX-License-Identifier: GPL-2.0
/* Writes and loads a sample, and records the kernel's answer. */
#include <test_progs.h>

#include "../finding.h"
#include "sample.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define ARRAY_ENTRIES 2

int sample__new_prog_array(void)
{
	return bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, NULL, 4, 4, ARRAY_ENTRIES, NULL);
}

int sample__map(struct sample *s, enum bpf_map_type type, int key_size, int value_size, int entries,
		const struct bpf_map_create_opts *opts)
{
	int fd = bpf_map_create(type, NULL, key_size, value_size, entries, opts);

	if (fd < 0)
		s->lacks_something = true;
	else
		s->map_fds[s->nr_maps++] = fd;
	return fd;
}

int sample__upload_btf(const struct btf *btf)
{
	__u32 size;
	const void *data = btf__raw_data(btf, &size);

	return data ? bpf_btf_load(data, size, NULL) : -ENOMEM;
}

static void add_types(struct sample *s)
{
	int *ids = s->type_ids;

	s->btf = btf__new_empty();
	if (!s->btf)
		abort();
	ids[RETURNS_INT] = btf__add_int(s->btf, "int", 4, BTF_INT_SIGNED);
	ids[RETURNS_LONG] = btf__add_int(s->btf, "long", 8, BTF_INT_SIGNED);
	ids[RETURNS_ENUM] = btf__add_enum(s->btf, "choice", 4);
	btf__add_enum_value(s->btf, "NONE", 0);
	ids[RETURNS_VOID] = 0;
	ids[RETURNS_POINTER] = btf__add_ptr(s->btf, ids[RETURNS_INT]);
	s->ctx_id = btf__add_ptr(s->btf, btf__add_struct(s->btf, "__sk_buff", 0));
}

static void begin_function(struct sample *s, enum returns returns, enum btf_func_linkage linkage)
{
	int proto = btf__add_func_proto(s->btf, s->type_ids[returns]);
	struct bpf_code *code = &s->code;
	char name[16];

	btf__add_func_param(s->btf, "ctx", s->ctx_id);
	snprintf(name, sizeof(name), "f%d", code->nr_funcs);
	code->funcs[code->nr_funcs++] = (struct bpf_func_info){
		code->nr_insns, btf__add_func(s->btf, name, linkage, proto)
	};
	move(code, R6, R1);
}

static void end_function(struct sample *s)
{
	alu(&s->code, BPF_MOV, R0, 0);
	emit(&s->code, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

struct sample *sample__begin(int array_fd)
{
	static struct sample sample;
	struct sample *s = &sample;

	*s = (struct sample){ .type = BPF_PROG_TYPE_SCHED_CLS, .opts.sz = sizeof(s->opts) };
	s->array_fd = array_fd >= 0 ?
			      array_fd :
			      sample__map(s, BPF_MAP_TYPE_PROG_ARRAY, 4, 4, ARRAY_ENTRIES, NULL);
	add_types(s);
	begin_function(s, RETURNS_INT, BTF_FUNC_GLOBAL);
	return s;
}

void sample__function(struct sample *s, enum returns returns, enum btf_func_linkage linkage)
{
	end_function(s);
	begin_function(s, returns, linkage);
}

/* Until the load, a reference to a function holds its index. */
void sample__call(struct sample *s, int function)
{
	move(&s->code, R1, R6);
	emit(&s->code, BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, function);
}

void sample__tail_call(struct sample *s)
{
	move(&s->code, R1, R6);
	load_wide(&s->code, R2, BPF_PSEUDO_MAP_FD, s->array_fd);
	alu(&s->code, BPF_MOV, R3, 0);
	call_helper(&s->code, BPF_FUNC_tail_call);
}

void sample__call_kfunc(struct sample *s, const char *name)
{
	static struct btf *kernel;
	int id;

	kernel = kernel ?: btf__parse_raw(KERNEL_BTF);
	id = kernel ? btf__find_by_name_kind(kernel, name, BTF_KIND_FUNC) : -ENOENT;
	s->lacks_something |= id < 0;
	emit(&s->code, BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_KFUNC_CALL, 0, id);
}

void sample__use_stack(struct sample *s, int bytes)
{
	if (bytes)
		emit(&s->code, BPF_ST | BPF_MEM | BPF_B, FP, 0, -bytes, 0);
}

/* The helper passes on a pointer to the stack, where the callback finds the context. */
void sample__call_back(struct sample *s, enum bpf_func_id helper, int function, int times)
{
	struct bpf_code *code = &s->code;

	store(code, BPF_DW, FP, -8, R6);
	if (helper == BPF_FUNC_loop)
		alu(code, BPF_MOV, R1, times);
	else
		load_wide(code, R1, BPF_PSEUDO_MAP_FD,
			  sample__map(s, BPF_MAP_TYPE_ARRAY, 4, 4, times, NULL));
	load_wide(code, R2, BPF_PSEUDO_FUNC, function);
	move(code, R3, FP);
	alu(code, BPF_ADD, R3, -8);
	alu(code, BPF_MOV, R4, 0);
	call_helper(code, helper);
}

void sample__callback(struct sample *s, enum bpf_func_id helper)
{
	sample__function(s, RETURNS_INT, BTF_FUNC_STATIC);
	load(&s->code, BPF_DW, R6, helper == BPF_FUNC_loop ? R2 : R4, 0);
}

static void link_functions(struct bpf_code *code)
{
	struct bpf_insn *insn;
	int i;

	for (i = 0; i < code->nr_insns; i++) {
		insn = &code->insns[i];
		if ((insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == BPF_PSEUDO_CALL) ||
		    (insn->code == (BPF_LD | BPF_IMM | BPF_DW) && insn->src_reg == BPF_PSEUDO_FUNC))
			insn->imm = code->funcs[insn->imm].insn_off - i - 1;
	}
}

/* The verifier's reason is the last line of its log before the statistics. */
static void print_reason(char *log)
{
	char *line, *reason = NULL;

	while ((line = strsep(&log, "\n")))
		if (*line && strncmp(line, "processed ", strlen("processed ")) != 0)
			reason = line;
	if (reason)
		printf("  the verifier says: %s\n", reason);
}

int sample__load(struct sample *s)
{
	int fd, btf_fd = s->without_btf ? -1 : sample__upload_btf(s->btf);
	static char log[1 << 20];

	end_function(s);
	link_functions(&s->code);
	if (btf_fd >= 0) {
		s->opts.prog_btf_fd = btf_fd;
		s->opts.func_info = s->code.funcs;
		s->opts.func_info_cnt = s->code.nr_funcs;
		s->opts.func_info_rec_size = sizeof(s->code.funcs[0]);
	}
	s->opts.log_buf = log;
	s->opts.log_size = sizeof(log);
	log[0] = '\0';
	fd = bpf_prog_load(s->type, "sample", "GPL", s->code.insns, s->code.nr_insns, &s->opts);
	print_reason(log);

	if (btf_fd >= 0)
		close(btf_fd);
	while (s->nr_maps)
		close(s->map_fds[--s->nr_maps]);
	btf__free(s->btf);
	return fd;
}

enum answer sample__ask(struct sample *s)
{
	int fd = sample__load(s);

	if (fd < 0)
		return s->lacks_something ? ABSENT : REFUSED;
	close(fd);
	return ACCEPTED;
}

void refusals__record(enum answer answer, enum answer latest, const char *format, ...)
{
	static const char *const words[] = { "refused", "accepted", "absent" };
	char name[128];
	va_list args;

	va_start(args, format);
	vsnprintf(name, sizeof(name), format, args);
	va_end(args);
	finding__behaviour(REFUSALS_TEST, name, words[answer], words[latest]);
}
