// SPDX-License-Identifier: GPL-2.0
/* Stands in for helpers/reference.c: a machine whose core is never shared. */
#include "helpers/reference.h"

double reference__time(void)
{
	return 1000;
}

struct reference reference__least(void)
{
	return (struct reference){ 1000, 1000 };
}

bool reference__is_shared(double ns)
{
	return false;
}
