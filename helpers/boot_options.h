/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_BOOT_OPTIONS_H
#define __TAILCOST_BOOT_OPTIONS_H

/*
 * Cut a kernel command line down, in place, to the options that can change a figure. Returns a
 * checksum of 16 bits of the others, or 0 without any: enough to tell that two boots differ, and
 * too little to tell how.
 */
unsigned int boot_options__filter(char *cmdline);

#endif /* __TAILCOST_BOOT_OPTIONS_H */
