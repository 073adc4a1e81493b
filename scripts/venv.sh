#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Makes or updates a Python environment: venv.sh FOLDER REQUIREMENTS
set -eu

python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tailcost needs Python 3.11 or later.")'
"$1/bin/python" -m pip --version > /dev/null 2>&1 || python3 -m venv "$1"
"$1/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$2"
