// SPDX-License-Identifier: GPL-2.0
/* Opens and loads one file with libbpf, and says why if libbpf or the kernel refuses it. */
#include <ctype.h>
#include <regex.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <test_progs.h>

#include "../machine.h"
#include "object.h"

#define LOG_SIZE (16 << 20)
#define LOG_LINES 12
#define LOG_TAIL 3000
#define OPEN_SECONDS 10 /* of CPU time, after which libbpf is taken to hang */

/* Untouched unless a program is refused, so it takes no memory. */
static char verifier_log[LOG_SIZE];
static char libbpf_said[1024];

/* Keep libbpf's warnings, but not those on what it could do without. */
static int keep_warning(enum libbpf_print_level level, const char *format, va_list args)
{
	size_t len = strlen(libbpf_said);
	char line[512];

	if (level != LIBBPF_WARN || strstr(format, "failed to load") || strstr(format, "ignor") ||
	    strstr(format, "Retrying"))
		return 0;
	vsnprintf(line, sizeof(line), format, args);
	snprintf(libbpf_said + len, sizeof(libbpf_said) - len, "\n%.*s", (int)strcspn(line, "\n"),
		 line);
	return 0;
}

static libbpf_print_fn_t listen_to_libbpf(void)
{
	*libbpf_said = *verifier_log = '\0';
	return libbpf_set_print(keep_warning);
}

/* The file's name up to its first dot. It goes into case names, which are plain ASCII. */
static void name_part(struct part *part, const char *path)
{
	const char *file = file_name(path);
	int len = (int)MIN(strcspn(file, "."), NAME_LEN / 2);
	char *c;

	snprintf(part->name, sizeof(part->name), "%.*s", len ?: 6, len ? file : "object");
	for (c = part->name; *c; c++)
		if (!isgraph((unsigned char)*c))
			*c = '_';
}

static struct bpf_object *open_image(const struct part *part)
{
	/* libbpf names the maps of global data after the object, in letters that the kernel takes. */
	LIBBPF_OPTS(bpf_object_open_opts, opts, .object_name = part->name, .relaxed_maps = true,
		    .kernel_log_buf = verifier_log, .kernel_log_size = sizeof(verifier_log));
	libbpf_print_fn_t print = listen_to_libbpf();
	struct bpf_object *obj = bpf_object__open_mem(part->file.image, part->file.size, &opts);

	libbpf_set_print(print);
	return obj;
}

/*
 * Let a child open the file first, because libbpf trusts it. A type id that does not exist
 * crashes libbpf 1.1, and a typedef that names itself makes it loop for ever.
 */
static int check_libbpf_survives(const struct part *part)
{
	const struct rlimit seconds = { OPEN_SECONDS, OPEN_SECONDS };
	pid_t child = fork();
	int status, number;

	if (!child) {
		/* The runner's handlers would report the crash as the test's own. */
		for (number = 1; number < NSIG; number++)
			signal(number, SIG_DFL);
		prctl(PR_SET_DUMPABLE, 0);
		setrlimit(RLIMIT_CPU, &seconds);
		open_image(part);
		_exit(0);
	}
	if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
		return part__fail(part, "cannot start a process to open it: %s.", strerror(errno));
	if (status)
		return part__fail(part, "libbpf cannot open it: it crashes or hangs on this file, "
					"which is most likely damaged. Build it again.");
	return 0;
}

int part__open(struct part *part, struct bpf_object **obj)
{
	struct bpf_map *map;

	*obj = open_image(part);
	if (!*obj)
		return part__fail(part,
				  "libbpf cannot open it.%s\n"
				  "`tailcost audit` reads any BPF object. Once its own loader has "
				  "loaded it, `tailcost profile` times it as it runs.",
				  libbpf_said);
	bpf_object__for_each_map(map, *obj)
		bpf_map__set_pin_path(map, NULL);
	return 0;
}

int part__read(struct part *part, const char *path)
{
	libbpf_print_fn_t print = listen_to_libbpf();
	int err = file__read(&part->file, path);

	libbpf_set_print(print);
	name_part(part, path);
	if (err)
		return part__fail(part, "cannot read it: %s.", strerror(-err));
	/* Millions of timed runs would wipe out whatever else the machine's trace buffer holds. */
	file__read_code(&part->file, !machine__is_disposable());
	file__adapt(&part->file);
	return check_libbpf_survives(part) ?: part__open(part, &part->outline);
}

/*
 * Blank out each kernel address in a line of the log, which goes into the results. For root,
 * the verifier prints the load of a map as "r2 = 0xffff888003a4c000": see print_bpf_insn().
 */
static void hide_addresses(char *text)
{
	const size_t digits = 2 * sizeof(__u64);

	while ((text = strstr(text, "0xf"))) {
		text += strlen("0x");
		if (strspn(text, "0123456789abcdef") == digits)
			memset(text, '?', digits);
	}
}

/* The log's last lines, without the contents of registers, which can show a value of --set. */
static void copy_end_of_log(char *tail, size_t size)
{
	char *rest = verifier_log + strnlen(verifier_log, sizeof(verifier_log) - 1), *line;
	regmatch_t state;
	regex_t regex;
	int lines = 0;

	if (regcomp(&regex,
		    "(^from .*|^[0-9]+:)?[ ;]*(frame[0-9]+: )?(R[0-9]+|fp-[0-9]+)(_[a-zA-Z]+)?=",
		    REG_EXTENDED))
		abort();
	while (rest > verifier_log && (rest[-1] != '\n' || lines++ < LOG_LINES))
		rest--;
	for (*tail = '\0'; (line = strsep(&rest, "\n"));) {
		if (!regexec(&regex, line, 1, &state, 0))
			line[state.rm_so] = '\0';
		hide_addresses(line);
		if (*line)
			snprintf(tail + strlen(tail), size - strlen(tail), "\n%.240s", line);
	}
	regfree(&regex);
}

/* The verifier's message follows the last instruction or line of source, and precedes its totals. */
static void name_refusal(struct part *part, const char *tail, const char *cause)
{
	const char *name = strstr(libbpf_said, "prog '") ?: strstr(libbpf_said, "map '"), *line;
	char message[400] = "";
	int len;

	for (line = tail; *line++ == '\n'; line += len) {
		len = (int)strcspn(line, "\n");
		if (isdigit(*line) || *line == ';')
			*message = '\0';
		else if (strncmp(line, "processed ", strlen("processed ")) != 0)
			APPEND_TEXT(message, "%s%.*s", *message ? "; " : "", len, line);
	}
	name = name ? strchr(name, '\'') + 1 : part->name;
	snprintf(part->refusal, sizeof(part->refusal), "%.*s: %s",
		 (int)MIN(strcspn(name, "'"), 100), name, *message ? message : cause);
}

int part__load(struct part *part, bool quietly)
{
	libbpf_print_fn_t print = listen_to_libbpf();
	int err = bpf_object__load(part->obj);
	char tail[LOG_TAIL], cause[128];

	libbpf_set_print(print);
	if (!err || quietly)
		return err;
	libbpf_strerror(err, cause, sizeof(cause));
	copy_end_of_log(tail, sizeof(tail));
	if (err != -ENOMEM)
		name_refusal(part, tail, cause);
	if (err == -ENOMEM && !*tail)
		return part__fail(part,
				  "its maps do not fit in memory. A guest gets more with "
				  "vmtest.sh --memory.%s",
				  libbpf_said);
	return part__fail(part, "the kernel refuses it: %s.%s%s%s", cause, libbpf_said,
			  *tail ? "\nThe verifier's log ends with:" : "", tail);
}

void part__free(struct part *part)
{
	bpf_object__close(part->outline);
	file__free(&part->file);
}
