// SPDX-License-Identifier: GPL-2.0
/* Reads the JIT's output from the kernel. */
#include <errno.h>
#include <stdlib.h>

#include <bpf/bpf.h>

#include "jit.h"
#include "results.h"
#include "summary.h"
#include "thunks.h"

/* Leaves len at 0 for an interpreted program, and code at NULL for a withheld one. */
static int read_image(int fd, struct jit_image *image)
{
	struct bpf_prog_info info = {};
	__u32 info_len = sizeof(info);
	int err;

	err = bpf_obj_get_info_by_fd(fd, &info, &info_len);
	if (err || !info.jited_prog_len)
		return err;
	image->len = info.jited_prog_len;
	image->code = malloc(image->len);
	if (!image->code)
		return -ENOMEM;

	info = (struct bpf_prog_info){
		.jited_prog_len = image->len,
		.jited_prog_insns = (unsigned long)image->code,
		.nr_jited_ksyms = 1,
		.jited_ksyms = (unsigned long)&image->addr,
	};
	err = bpf_obj_get_info_by_fd(fd, &info, &info_len);

	/* A refusal succeeds: it clears the pointer and leaves the buffer as it was. */
	if (err || !info.jited_prog_insns) {
		free(image->code);
		image->code = NULL;
	}
	return err;
}

int jit__capture(struct jit_capture *capture, const struct chain *chain)
{
	unsigned int i;
	int err;

	*capture = (struct jit_capture){ .nr_images = chain->nr_progs };
	for (i = 0; i < chain->nr_progs; i++) {
		err = read_image(chain__fd(chain, i), &capture->images[i]);
		if (err) {
			jit__free(capture);
			return err;
		}
	}
	capture->site = jump__classify(capture->images, capture->nr_images);
	return 0;
}

void jit__free(struct jit_capture *capture)
{
	while (capture->nr_images)
		free(capture->images[--capture->nr_images].code);
}

int jit__jump(const struct chain *chain, enum jump *jump)
{
	struct jit_capture capture;
	int err = jit__capture(&capture, chain);

	*jump = capture.site.jump;
	jit__free(&capture);
	return err;
}

static void write_code(struct json *json, const char *name, const struct jit_image *image)
{
	char addr[24];

	snprintf(addr, sizeof(addr), "%llx", (unsigned long long)image->addr);
	json__open(json, NULL, '{');
	if (name)
		json__string(json, "name", name);
	json__string(json, "addr", image->addr ? addr : NULL);
	json__hex(json, "code", image->code, image->len);
	json__close(json, '}');
}

static void write_thunk(struct json *json, const struct thunk *thunk)
{
	__u8 code[THUNK_LEN];
	struct jit_image image = { .addr = thunk->addr, .code = code };

	if (!thunk__read(thunk, code))
		image.len = sizeof(code);
	write_code(json, thunk->name, &image);
}

void jit__report(const struct jit_capture *capture, const char *test, const char *key,
		 const char *prog_type)
{
	const struct thunk *thunk;
	struct record record;
	struct json *json;
	unsigned int i;

	if (capture->site.jump == JUMP_UNKNOWN)
		summary__line("%s: the %s key's jump is unknown: %s", test, key,
			      capture->site.reason);

	json = record__begin(&record, "jit", test);
	json__string(json, "key", key);
	json__string(json, "prog_type", prog_type);
	json__string(json, "jump", jump__name(capture->site.jump));
	json__string(json, "reason", capture->site.reason);
	json__open(json, "images", '[');
	for (i = 0; i < capture->nr_images && capture->images[i].code; i++)
		write_code(json, NULL, &capture->images[i]);
	json__close(json, ']');

	/* A program ends in a return thunk, and so does a retpoline. */
	json__open(json, "thunks", '[');
	if (i)
		for (thunk = thunks__all(); thunk->addr; thunk++)
			if (thunk->returns || thunk == capture->site.thunk)
				write_thunk(json, thunk);
	json__close(json, ']');
	record__end(&record);
}
