#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Copies the tests into a kernel tree's BPF selftests.
set -eu
export LC_ALL=C
unset CDPATH

root=$(dirname "$(dirname "$(readlink -f "$0")")")
selftests=tools/testing/selftests/bpf
# The checksums of what was exported tell our files from upstream's, and from edited ones.
manifest=helpers/tailcost.sha256
begin='# BEGIN tailcost'
end='# END tailcost'
# shellcheck disable=SC2016 # make's syntax
anchor='$(eval $(call DEFINE_TEST_RUNNER,test_progs))'

usage() {
	cat << EOF
usage: export.sh [--only TESTS] TREE

Copy progs/, prog_tests/ and helpers/ into TREE/$selftests,
and add the helpers to the Makefile there. Run it again to update them. If a file
of upstream's, or one that you edited, is in the way, nothing is changed.

options:
  --only TESTS   copy only what these tests need; the list has commas, and
                 "tailcall_" may be left out of a name
  -h, --help     show this text
  --version      show the version

examples:
  scripts/export.sh ~/linux
  scripts/export.sh --only cost,hops,limit ~/linux
  cd ~/linux/$selftests && make test_progs
  sudo ./test_progs -v -t tailcall_cost,tailcall_limit

exit status: 0 exported, 1 refused, 2 unusable arguments.
EOF
}

die() {
	status=$1
	printf 'export.sh: %s\n' "$2" >&2
	shift 2
	[ $# = 0 ] || printf '           %s\n' "$@" >&2
	exit "$status"
}

# Print the files that a file of ours needs directly. A skeleton needs its program. A header
# needs the source of the same name or, without one, those in its folder that include it.
needs() {
	sed -n 's/^#include "\(.*\)".*/\1/p' "$1" | while read -r name; do
		for file in "${1%/*}/$name" "$name" "progs/${name%.skel.h}.c"; do
			[ ! -f "$file" ] || { realpath --relative-to=. "$file" && break; }
		done
	done
	case $1 in
	helpers/*.h) [ ! -f "${1%.h}.c" ] || { echo "${1%.h}.c" && return; } ;;
	esac
	case $1 in
	helpers/*/*.h) grep -lF "#include \"${1##*/}\"" "${1%/*}"/*.c || true ;;
	esac
}

# Print the given files and all that they need, directly or not.
with_needs() {
	found=$(printf '%s\n' "$@" | sort -u) new=$found
	while [ "$new" ]; do
		new=$(for file in $new; do needs "$file"; done | sort -u | grep -vxF "$found" || true)
		found=$(printf '%s\n%s' "$found" "$new")
	done
	echo "$found" | sort
}

files_for() {
	tests=$(echo "$1" | tr -s ', ' '\n' | grep . | sed 's,^\(tailcall_\)\?\(.*\),prog_tests/tailcall_\2.c,')
	for file in ${tests:-none}; do
		[ -f "$file" ] || die 2 "--only takes a list of tests, not '$1'. These are the tests:" \
			"$(basename -s .c prog_tests/*.c | paste -sd ' ')"
	done
	# shellcheck disable=SC2086 # our file names have no spaces
	with_needs $tests
}

our_files() {
	echo "$selected"
}

exported_files() {
	[ ! -f $manifest ] ||
		sed -nE 's,^[0-9a-f]{64}  ((progs|prog_tests|helpers(/\w+)?)/\w+\.[ch])$,\1,p' $manifest
}

is_as_exported() {
	[ -f "$1" ] && grep -qsxF "$(sha256sum "$1")" $manifest
}

files_in_the_way() {
	{ our_files && exported_files; } | sort -u | while read -r file; do
		if [ -L "$file" ]; then
			echo "$file"
		elif [ -e "$file" ] && ! cmp -s "$root/$file" "$file" && ! is_as_exported "$file"; then
			echo "$file"
		fi
	done
}

# Upstream finds progs/ and prog_tests/ by wildcard, but lists other sources by hand. Its
# rule for those neither makes a subfolder in each flavor's output nor waits for skeletons.
makefile_block() {
	helpers=$(our_files | grep ^helpers/ | xargs -n 4 | sed -e 's/^/\t/' -e '$!s/$/ \\/')
	skeletons=$(our_files | grep ^helpers/ | (cd "$root" && xargs cat) |
		sed -n 's/^#include "\(.*\.skel\.h\)"$/\1/p' | sort -u | xargs)
	printf '%s\n' "$begin" "TAILCOST_HELPERS := \\" "$helpers" "TAILCOST_SKELS := $skeletons"
	cat << 'EOF'
TAILCOST_OBJS := $(patsubst %.c,%.o,$(filter %.c,$(TAILCOST_HELPERS)))
TAILCOST_OUTPUTS := $(OUTPUT) $(addprefix $(OUTPUT)/,no_alu32 cpuv4 bpf_gcc)
TRUNNER_EXTRA_SOURCES += $(TAILCOST_HELPERS)
TAILCOST_DIRS := $(sort $(patsubst %/,%,$(dir $(TAILCOST_OBJS))))
$(foreach out,$(TAILCOST_OUTPUTS),$(eval $(addprefix $(out)/,$(TAILCOST_OBJS)): \
	$(addprefix $(OUTPUT)/,$(TAILCOST_SKELS)) | $(addprefix $(out)/,$(TAILCOST_DIRS))))
$(foreach out,$(TAILCOST_OUTPUTS),$(addprefix $(out)/,$(TAILCOST_DIRS))):
	$(Q)mkdir -p $@
clean: EXTRA_CLEAN += $(addprefix $(OUTPUT)/,$(TAILCOST_OBJS))
EOF
	echo "$end"
}

edited_makefile() {
	block=$(makefile_block) awk -v begin="$begin" -v end="$end" -v anchor="$anchor" '
		$0 == begin { ours = 1 }
		$0 == anchor { print ENVIRON["block"] }
		!ours { print }
		$0 == end { ours = 0 }
		END { exit ours }' Makefile
}

# A file that is already right keeps its age, so make rebuilds nothing.
update() {
	cmp -s "$1" "$2" && return
	mkdir -p "$(dirname "$2")"
	cp "$1" "$2.tailcost~"
	mv "$2.tailcost~" "$2"
	changed=$((changed + 1))
}

unset only
while [ $# != 0 ]; do
	case $1 in
	-h | --help) usage && exit ;;
	--version) echo "export.sh (tailcost) $(cat "$root/VERSION")" && exit ;;
	--only=*) only=${1#*=} ;;
	--only) only=${2-} && shift $(($# > 1)) ;;
	--) shift && break ;;
	-*) die 2 "unknown option $1; see --help." ;;
	*) break ;;
	esac
	shift
done
if [ $# != 1 ] || [ ! "$1" ]; then
	die 2 "name one kernel tree, as in: export.sh ~/linux"
fi
tree=${1%/}

[ -d "$root/progs" ] || die 1 "$root has no progs/: run this from a checkout or a source tarball."
if [ "${only+given}" ]; then
	selected=$(cd "$root" && files_for "$only")
else
	selected=$(cd "$root" && printf '%s\n' progs/*.[ch] prog_tests/*.c helpers/*.[ch] helpers/*/*.[ch])
fi
if [ ! -f "$tree/Kbuild" ] || [ ! -f "$tree/$selftests/test_progs.c" ]; then
	die 1 "$1 is not a kernel tree: it needs Kbuild and $selftests/test_progs.c."
fi
cd -- "$tree/$selftests"
[ "$(grep -cxF "$anchor" Makefile)" = 1 ] ||
	die 1 "$PWD/Makefile does not define test_progs as Linux 6.12's does."

in_the_way=$(files_in_the_way | paste -sd ' ')
[ ! "$in_the_way" ] ||
	die 1 "nothing was exported. In $PWD, these are upstream's or were edited:" \
		"$in_the_way" "Move them away, or rename ours."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
edited_makefile > "$scratch/Makefile" || die 1 "$PWD/Makefile has '$begin' without '$end'."
our_files | (cd "$root" && xargs sha256sum) > "$scratch/manifest"

changed=0
for file in $(exported_files); do
	if [ -e "$file" ] && ! our_files | grep -qxF "$file"; then
		rm "$file"
		changed=$((changed + 1))
	fi
done
for file in $(our_files); do
	update "$root/$file" "$file"
done
update "$scratch/manifest" $manifest
update "$scratch/Makefile" Makefile

if [ $changed = 0 ]; then
	echo "$PWD is up to date."
else
	echo "Changed $changed files in $PWD. There, run: make test_progs"
fi
