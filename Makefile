# SPDX-License-Identifier: GPL-2.0
# clang -> BPF objects -> bpftool skeletons -> test_progs. "make help" lists the targets.

VERSION := $(file < VERSION)

# Without O=, only test_progs itself lands among the sources.
OUTPUT := $(if $(O),$(abspath $(O)),build)
TEST_PROGS := $(if $(O),$(OUTPUT)/)test_progs
ifneq ($(words $(OUTPUT)),1)
$(error make cannot build in a folder with a space in its name: O=$(O))
endif

CLANG ?= clang
PKG_CONFIG ?= pkg-config
# Debian keeps bpftool in sbin, which is not on a user's PATH.
BPFTOOL ?= $(or $(shell PATH="$$PATH:/usr/sbin:/sbin" command -v bpftool),bpftool)

CFLAGS ?= -g -O2
ALL_CFLAGS = -std=gnu11 -D_GNU_SOURCE -Wall -Werror -I. -I$(OUTPUT) \
	     -DTAILCOST_VERSION='"$(VERSION)"' $(LIBBPF_CFLAGS) $(CFLAGS) $(EXTRA_CFLAGS)
LIBBPF_CFLAGS ?= $(shell $(PKG_CONFIG) --cflags libbpf 2>/dev/null)
LIBBPF_LIBS ?= $(shell $(PKG_CONFIG) --libs libbpf libelf zlib 2>/dev/null)
LIBBPF_STATIC_LIBS ?= $(shell $(PKG_CONFIG) --static --libs libbpf libelf zlib 2>/dev/null)
include runner/pcap.mk

# v2 has no 32-bit jumps, which came in 5.1. For BPF, clang does not look for <asm/types.h>.
# Source lines end up in results, which people mail around, so they name no folder of the user's.
BPF_CFLAGS = -g -O2 -Wall -Werror --target=bpf -mcpu=v2 -fdebug-compilation-dir=. $(LIBBPF_CFLAGS) \
	     -idirafter /usr/include/$(shell $(CC) -print-multiarch 2>/dev/null)

ifeq ($(V),1)
Q :=
msg :=
else
Q := @
msg = $(if $(findstring s,$(firstword -$(MAKEFLAGS))),,@printf '  %-8s %s\n' $(1) $(@:$(OUTPUT)/%=%))
endif

TEST_SRCS := $(sort $(wildcard prog_tests/*.c)) $(EXTRA_TESTS)
SRCS := test_progs.c $(wildcard runner/*.c runner/*/*.c helpers/*.c helpers/*/*.c) $(TEST_SRCS)
OBJS := $(SRCS:%.c=$(OUTPUT)/%.o)
BPF_OBJS := $(patsubst %.c,$(OUTPUT)/%.bpf.o,$(wildcard progs/*.c))
SKELS := $(BPF_OBJS:$(OUTPUT)/progs/%.bpf.o=$(OUTPUT)/%.skel.h)
REPLAY_SRCS := $(wildcard scripts/replay/*.c helpers/arch/*_cpu.c) \
	       helpers/pinning.c helpers/reference.c helpers/sampler.c helpers/stats.c
REPLAY_OBJS := $(REPLAY_SRCS:%.c=$(OUTPUT)/%.o)

.PHONY: all static examples tools clean FORCE
.DELETE_ON_ERROR:
.SECONDARY: $(BPF_OBJS)
.SUFFIXES:

all: $(TEST_PROGS)
static: $(OUTPUT)/test_progs-static
examples: $(patsubst %.c,$(OUTPUT)/%.bpf.o,$(wildcard examples/*/*.c))
tools: static $(OUTPUT)/test_progs-dynamic $(OUTPUT)/replay $(OUTPUT)/confine.so

# Replace the target with a command's output only if that differs, so that it keeps its age.
update = mkdir -p $(@D) && { $(1); } > $@.$$$$ && \
	 if cmp -s $@.$$$$ $@; then rm $@.$$$$; else mv $@.$$$$ $@; fi
quote = '$(subst ','\'',$(1))'
need = { $(1); } > /dev/null 2>&1 || \
       { echo "$(2) is missing: install the package $(3), or run 'make setup'." >&2; exit 1; }

# Everything is rebuilt when a tool or a flag changes, and relinked when a file goes away.
$(OUTPUT)/flags: FORCE
	@$(call need,command -v $(firstword $(CC)),$(CC),gcc)
	@$(call need,command -v $(firstword $(CLANG)),$(CLANG),clang)
	@$(call need,command -v $(firstword $(BPFTOOL)),$(BPFTOOL),bpftool)
	@$(call need,command -v $(PKG_CONFIG),$(PKG_CONFIG),pkgconf)
	@$(call need,$(PKG_CONFIG) zlib,zlib,zlib1g-dev)
	@$(call need,$(PKG_CONFIG) libelf,libelf,libelf-dev)
	@$(call need,$(PKG_CONFIG) 'libbpf >= 1.0',libbpf 1.0 or later,libbpf-dev)
	@$(call update,echo $(call quote,$(CC) $(ALL_CFLAGS) $(LDFLAGS) $(CLANG) $(BPF_CFLAGS) $(BPFTOOL)))

.PHONY: libseccomp
libseccomp: | $(OUTPUT)/flags
	@$(call need,$(PKG_CONFIG) libseccomp,libseccomp,libseccomp-dev)
$(filter $(OUTPUT)/scripts/%,$(REPLAY_OBJS)): | libseccomp

$(OUTPUT)/objects: FORCE
	@$(call update,echo $(OBJS))

# A test registers by being there: void test_NAME(void), or serial_test_NAME if it is timed.
$(OUTPUT)/tests.h: FORCE
	@$(call update,sed -nE -e 's/^void (test_(\w+))\(void\)\s*\{?$$/TEST(\1$(comma) "\2"$(comma) false)/p' \
		-e 's/^void (serial_test_(\w+))\(void\)\s*\{?$$/TEST(\1$(comma) "\2"$(comma) true)/p' \
		$(TEST_SRCS) | LC_ALL=C sort -k2)
comma := ,

$(OUTPUT)/%.bpf.o: %.c $(OUTPUT)/flags
	$(call msg,CLNG-BPF)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MMD -MP -MT $@ -c $< -o $@

# Linking drops the DWARF, which the skeleton would embed.
$(OUTPUT)/%.skel.h: $(OUTPUT)/progs/%.bpf.o
	$(call msg,GEN-SKEL)
	$(Q)$(BPFTOOL) gen object $(<:.o=.linked.o) $<
	$(Q)$(BPFTOOL) gen skeleton $(<:.o=.linked.o) name $* > $@

# On a first build, no .d file says yet which generated headers an object needs.
$(filter-out $(REPLAY_OBJS),$(OBJS)): | $(SKELS)
$(OUTPUT)/test_progs.o: $(OUTPUT)/tests.h

$(OUTPUT)/%.o: %.c $(OUTPUT)/flags
	$(call msg,CC)
	@mkdir -p $(@D)
	$(Q)$(CC) $(ALL_CFLAGS) -MMD -MP -MT $@ -c $< -o $@

# -rdynamic gives the backtrace of a crash its names.
$(TEST_PROGS): $(OBJS) $(OUTPUT)/objects
	$(call msg,BINARY)
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -rdynamic $(OBJS) $(LIBBPF_LIBS) $(PCAP_LDLIBS) -o $@

$(OUTPUT)/test_progs-static: $(OBJS) $(OUTPUT)/objects
	$(call msg,BINARY)
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -static -s $(OBJS) $(LIBBPF_STATIC_LIBS) -o $@

# For a guest that reads a capture. See runner/pcap.mk.
$(OUTPUT)/test_progs-dynamic: $(OBJS) $(OUTPUT)/objects
	$(call msg,BINARY)
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -s $(OBJS) $(LIBBPF_LIBS) $(PCAP_LDLIBS) -o $@

$(OUTPUT)/replay: $(REPLAY_OBJS)
	$(call msg,BINARY)
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ -lseccomp -o $@

# Preloaded into the assembler, which a sanitizer in EXTRA_CFLAGS would break.
$(OUTPUT)/confine.so: scripts/sketch/confine.c | libseccomp
	$(call msg,LIB)
	$(Q)$(CC) -O2 -Wall -Werror -shared -fPIC $< -lseccomp -o $@

clean:
	$(Q)$(RM) -r $(TEST_PROGS) $(SKELS) $(addprefix $(OUTPUT)/,flags objects tests.h replay confine.so \
		test_progs-static test_progs-dynamic test_progs.[od]) \
		$(foreach o,$(OBJS) $(BPF_OBJS) $(REPLAY_OBJS),$(o:.o=).*[od])

include scripts/tasks.mk
-include $(patsubst %.o,%.d,$(OBJS) $(BPF_OBJS) $(REPLAY_OBJS))
