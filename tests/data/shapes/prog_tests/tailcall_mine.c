// SPDX-License-Identifier: GPL-2.0
#include <test_progs.h>

#include "helpers/hops.h"
#include "helpers/settings.h"
#include "tailcall_mine.skel.h"

void serial_test_tailcall_mine(void)
{
	struct settings settings;

	if (settings__load(&settings))
		hops__measure("tailcall_mine", "marking", tailcall_mine__elf_bytes, settings.budget);
}
