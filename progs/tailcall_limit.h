/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCALL_LIMIT_H
#define __TAILCALL_LIMIT_H

#define LIMIT_SLOTS 40

/* Return values, above every position in a chain. */
enum {
	LIMIT_FELL_THROUGH = 100,
	LIMIT_FIRST_TARGET,
	LIMIT_SECOND_TARGET,
	LIMIT_REGISTERS_LOST,
	LIMIT_STACK_LOST,
};

#endif /* __TAILCALL_LIMIT_H */
