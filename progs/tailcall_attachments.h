/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCALL_ATTACHMENTS_H
#define __TAILCALL_ATTACHMENTS_H

/* What the iterator writes for each loaded program. */
struct attachment {
	__u32 id;
	__u32 attach_type;
	__u32 has_frags, is_sleepable;
	char hook[128];
};

#endif /* __TAILCALL_ATTACHMENTS_H */
