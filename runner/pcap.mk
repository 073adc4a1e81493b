# SPDX-License-Identifier: GPL-2.0
# libpcap is optional: only --packets needs it. "make PCAP_LIBS=" builds without it.

PCAP_LIBS ?= $(shell $(PKG_CONFIG) --libs libpcap 2>/dev/null)

# Debian's libpcap.a needs libsystemd, which has no archive, so the static binary goes without.
# For that runner/pcap.c's references are weak, and those do not make a library needed.
# These are expanded late, after "make setup install" has brought the library.
ALL_CFLAGS += $(if $(strip $(PCAP_LIBS)),-DHAVE_LIBPCAP)
PCAP_LDLIBS = -Wl,--push-state,--no-as-needed $(PCAP_LIBS) -Wl,--pop-state
