/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_JIT_H
#define __TAILCOST_JIT_H

#include "chain.h"
#include "graph.h"
#include "jump.h"

/* The jump that the hops of a linked chain make. */
int jit__jump(const struct chain *chain, enum jump *jump);

#endif /* __TAILCOST_JIT_H */
