/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __RUNNER_PCAP_H
#define __RUNNER_PCAP_H

/* Read a capture ("-" is standard input) and name it to the tests in the environment, or exit. */
void pcap__export(const char *path);

#endif /* __RUNNER_PCAP_H */
