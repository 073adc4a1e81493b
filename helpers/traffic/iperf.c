// SPDX-License-Identifier: GPL-2.0
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "iperf.h"

#define PATIENCE_MS 30000
#define CONNECT_MS "10000"
#define MAX_OUTPUT (256 * 1024)
#define SPACE " \t\r\n"

struct child {
	pid_t pid;
	int output;
	char *text;
	size_t len;
};

/* In the child: enter the namespace and run iperf3, which is killed if the parent dies. */
static void exec_child(char *const argv[], int namespace, int output, pid_t parent)
{
	if (!prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == parent &&
	    !setns(namespace, CLONE_NEWNET) && dup2(output, STDOUT_FILENO) >= 0 &&
	    dup2(output, STDERR_FILENO) >= 0)
		execvp(argv[0], argv);
	_exit(127);
}

static int start(struct child *child, char *const argv[], int namespace)
{
	pid_t parent = getpid();
	int ends[2], err;

	child->text = calloc(1, MAX_OUTPUT + 1);
	if (!child->text || pipe2(ends, O_CLOEXEC))
		return -errno;
	child->pid = fork();
	if (!child->pid)
		exec_child(argv, namespace, ends[1], parent);
	err = child->pid < 0 ? -errno : 0;
	close(ends[1]);
	child->output = ends[0];
	return err;
}

/* Read until the child has printed word or, with NULL, has closed its output. */
static int await(struct child *child, const char *word)
{
	struct pollfd readable = { .fd = child->output, .events = POLLIN };
	ssize_t n;

	while (!word || !strstr(child->text, word)) {
		n = poll(&readable, 1, PATIENCE_MS);
		if (!n)
			return -ETIMEDOUT;
		if (n > 0)
			n = read(child->output, child->text + child->len, MAX_OUTPUT - child->len);
		if (!n)
			return word ? -EPIPE : 0;
		if (n > 0)
			child->len += n;
		else if (errno != EINTR)
			return -errno;
	}
	return 0;
}

static void finish(struct child *child)
{
	if (child->pid > 0) {
		kill(child->pid, SIGKILL);
		while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
			;
	}
	if (child->pid)
		close(child->output);
	free(child->text);
}

bool iperf__installed(const struct veth_pair *pair)
{
	char *const argv[] = { "iperf3", "--version", NULL };
	struct child child = {};
	bool answers = !start(&child, argv, pair->sender) && !await(&child, "iperf 3");

	finish(&child);
	return answers;
}

/* The value of the first member with this quoted name, or NULL. */
static const char *member(const char *json, const char *name)
{
	while (json && (json = strstr(json, name))) {
		json += strlen(name);
		json += strspn(json, SPACE);
		if (*json == ':')
			return json + 1 + strspn(json + 1, SPACE);
	}
	return NULL;
}

/* A positive number in an object that holds no other object. */
static bool read_number(const char *object, const char *name, double *number)
{
	const char *value = member(object, name), *end = strchr(object, '}');

	if (!value || !end || value > end || *value < '0' || *value > '9')
		return false;
	*number = strtod(value, NULL);
	return *number > 0;
}

bool iperf__parse(const char *json, struct iperf_result *result)
{
	const char *sum = member(json, "\"sum_received\"");

	return sum && *sum == '{' && !member(json, "\"error\"") &&
	       read_number(sum, "\"bytes\"", &result->bytes) &&
	       read_number(sum, "\"bits_per_second\"", &result->bits_per_second);
}

int iperf__transfer(const struct veth_pair *pair, unsigned long bytes, struct iperf_result *result)
{
	struct in_addr receiver = { htonl(VETH_RECEIVER_ADDR) };
	char addr[INET_ADDRSTRLEN], port[8], amount[24];
	/* clang-format off */
	char *const serve[] = { "iperf3", "-s", "-1", "-B", addr, "-p", port, "--forceflush", NULL };
	char *const send[] = { "iperf3", "-c", addr, "-p", port, "-N", "-J", "-i", bytes ? "0.1" : "1",
			       "--connect-timeout", CONNECT_MS, bytes ? "-n" : "-t", amount, NULL };
	/* clang-format on */
	struct child server = {}, client = {};
	int err;

	inet_ntop(AF_INET, &receiver, addr, sizeof(addr));
	snprintf(port, sizeof(port), "%d", IPERF_PORT);
	snprintf(amount, sizeof(amount), "%lu", bytes ?: 1);

	err = start(&server, serve, pair->receiver) ?: await(&server, "listening");
	err = err ?: start(&client, send, pair->sender) ?: await(&client, NULL);
	if (!err && !iperf__parse(client.text, result))
		err = -EPROTO;
	if (err)
		printf("iperf3 failed: %s\nThe server said: %s\nThe client said: %s\n",
		       strerror(-err), server.text ?: "", client.text ?: "");
	finish(&client);
	finish(&server);
	return err;
}
