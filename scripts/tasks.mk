# SPDX-License-Identifier: GPL-2.0
# The targets that compile nothing themselves.

PREFIX ?= /usr/local
LIBDIR = $(DESTDIR)$(PREFIX)/lib/tailcost
# For make results: the kernels that Debian lacks, and what the page is to say of their origin.
KERNELS ?= build:v4.19 build:v5.4 build:v5.5
MARK ?=
VENV := .venv/bin
FIRST_TESTS := tailcall_cost,tailcall_cost_merged,tailcall_limit
C_FILES = $(wildcard *.[ch] $(addsuffix /*.[ch],runner runner/* helpers helpers/* prog_tests progs scripts/* benchs/* examples/* tests tests/audit tests/profile))
BPF_FILES = $(wildcard progs/*.c) tests/audit/sites.c tests/profile/chains.c tests/profile/misses.c
SHELL_FILES = .ci/run $(wildcard scripts/*.sh scripts/fleet/roles/*/files/*.sh vmtest/*.sh vmtest/*/*.sh tests/*.sh)

# Tells the Python tools where O= put the programs that they run.
export TAILCOST_OUTPUT := $(if $(O),$(OUTPUT),$(TAILCOST_OUTPUT))

define HELP
make [O=DIR] [V=1]   build test_progs; CLANG= and BPFTOOL= name other tools
make setup           install the Debian and Python packages that the rest needs
make setup run       install only what the run needs, and run
make run             measure this kernel, or a guest if BPF is not allowed here
make check           run the tests; make check-slow runs those that take longer
make lint            run the linters and the type checker
make bench           measure the tools against their speed targets; BENCH=NAME picks one
make results         measure the studies' kernels, and write docs/results.md
make install         install under PREFIX, which is $(PREFIX); DESTDIR= stages it
make dist            write tailcost-$(VERSION).tar.gz
make clean           remove what make built
endef

.PHONY: help setup run check check-slow lint bench results install dist

help:
	$(info $(HELP))@:

# Beside "run" alone, setup installs only what that needs.
SETUP :=
ifeq ($(sort $(MAKECMDGOALS)),run setup)
SETUP := suite
else ifneq ($(filter check-slow,$(MAKECMDGOALS)),)
SETUP := slow
else ifneq ($(filter check bench results,$(MAKECMDGOALS)),)
SETUP := check
endif

setup:
	@scripts/setup.sh $(SETUP)

# So that "make -j setup run" sets up first.
$(OUTPUT)/flags run check check-slow lint bench results install: | $(filter setup,$(MAKECMDGOALS))

run:
	@$(MAKE) --no-print-directory -j$$(nproc) all
	@mkdir -p results
	@if $(dir $(TEST_PROGS))test_progs --print-jump > /dev/null 2>&1; then \
		file=results/$$(uname -r)-$$(date +%Y%m%d-%H%M%S).jsonl; \
		$(dir $(TEST_PROGS))test_progs -a $(FIRST_TESTS) --results "$$file" && \
		echo "The results are in $$file"; \
	else \
		echo "This user may not load BPF programs here, so a guest is measured."; \
		$(if $(filter suite,$(SETUP)),scripts/setup.sh guests &&) ./vmtest.sh -k v6.12 -o results; \
	fi

need_setup = for tool in $(1); do command -v $$tool > /dev/null || \
	     { echo "$$tool is missing: run 'make setup $@'." >&2; exit 1; }; done

TESTS_check := -m 'not slow' -n 2 --dist loadgroup
TESTS_check-slow := -m slow

check check-slow:
	@$(call need_setup,$(VENV)/pytest qemu-system-aarch64 $(if $(filter check-slow,$@),mmdebstrap genext2fs))
	@$(MAKE) -s -j$$(nproc) all tools
	$(VENV)/python -m pytest $(TESTS_$@) $(PYTEST_FLAGS)

lint: $(SKELS) $(OUTPUT)/tests.h
	@$(call need_setup,clang-format clang-tidy shellcheck $(VENV)/ruff)
	clang-format --dry-run --Werror $(C_FILES)
	printf '%s\n' $(filter-out $(BPF_FILES),$(filter %.c,$(C_FILES))) | \
		xargs -P $$(nproc) -I {} clang-tidy --quiet {} -- $(ALL_CFLAGS)
	clang-tidy --quiet $(BPF_FILES) -- $(BPF_CFLAGS)
	shellcheck $(SHELL_FILES)
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy
	$(VENV)/mypy scripts/fleet/roles/tailcost/filter_plugins
	PATH=$(abspath $(VENV)):$$PATH ansible-lint --offline --strict --profile=production scripts/fleet

bench:
	@$(MAKE) -s -j$$(nproc) all tools
	@scripts/python.sh bench $(BENCH)

results:
	@$(MAKE) -s -j$$(nproc) all tools
	@scripts/python.sh studies $(call quote,$(MARK)) $(KERNELS)

# The tree keeps its layout, so that the tools find one another as they do here. pip writes
# the path of Python into the scripts that it installs, so DESTDIR is taken out of that.
install: all tools
	install -d "$(LIBDIR)/build" "$(DESTDIR)$(PREFIX)/bin"
	tar -c --exclude=__pycache__ CHANGELOG.md COPYING README.md VERSION docs examples helpers \
		prog_tests progs runner scripts test_progs.[ch] vmtest | tar -x --no-same-owner -C "$(LIBDIR)"
	install -m 644 Makefile "$(LIBDIR)/suite.mk"
	install $(TEST_PROGS) "$(LIBDIR)"
	install $(addprefix $(OUTPUT)/,test_progs-static test_progs-dynamic replay confine.so) "$(LIBDIR)/build"
	scripts/venv.sh "$(LIBDIR)/.venv" scripts/fleet/requirements.txt
ifneq ($(DESTDIR),)
	sed -i "1,2s|$$(realpath -s "$(DESTDIR)")||" "$(LIBDIR)"/.venv/bin/ansible*
endif
	ln -sf ../lib/tailcost/vmtest/vmtest.sh "$(DESTDIR)$(PREFIX)/bin/vmtest.sh"
	ln -sf ../lib/tailcost/scripts/tailcost.sh "$(DESTDIR)$(PREFIX)/bin/tailcost"

dist:
	git archive --prefix=tailcost-$(VERSION)/ -o tailcost-$(VERSION).tar.gz HEAD
