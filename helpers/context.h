/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_CONTEXT_H
#define __TAILCOST_CONTEXT_H

#include <stdbool.h>

#include "json.h"

/*
 * Write where this kernel's xdp_buff or sk_buff keeps the fields that replay can
 * fill in, as the member "context" of an open object.
 */
void context__write(bool xdp, struct json *json);

#endif /* __TAILCOST_CONTEXT_H */
