/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_REPLAY_SANDBOX_H
#define __TAILCOST_REPLAY_SANDBOX_H

#include <stddef.h>

/*
 * From here on the process can compute, manage its memory, read the clock and
 * write to stdout and stderr. Returns 0 or a negative errno.
 */
int sandbox__enter(unsigned int cpu_seconds, size_t code_size);

#endif /* __TAILCOST_REPLAY_SANDBOX_H */
