#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Runs one of the project's Python packages: python.sh PACKAGE [ARGUMENT]...
root=$(dirname "$(dirname "$(readlink -f "$0")")")
python=${TAILCOST_PYTHON:-$root/.venv/bin/python}

if ! command -v "$python" > /dev/null; then
	echo "$1: the Python environment is missing. Run 'make setup' in $root." >&2
	[ "$1" = vmtest ] && exit 125
	exit 2
fi
export PYTHONIOENCODING=utf-8:backslashreplace
# -P keeps the current folder, which may be a kernel tree, out of the import path.
PYTHONPATH=$root:$root/scripts:$root/benchs exec "$python" -P -m "$@"
