/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCALL_OBJECT_H
#define __TAILCALL_OBJECT_H

#include <linux/types.h>

/* Return values that are no verdict of XDP or tc. */
#define OBJECT_STOPPED 0x7a11
#define OBJECT_UNEXPECTED 0x7a12

#define OBJECT_MARKER 0x7a11c057 /* the immediate that a copy of marked_stop() replaces */

struct object_hits {
	__u32 count;
	__u32 first; /* the marker of the first hit */
	/* Of tail calls, by the counters that helpers/object/count.c adds. */
	__u32 tries, failures, last_failed;
};

#endif /* __TAILCALL_OBJECT_H */
