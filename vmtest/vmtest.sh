#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
exec "$(dirname "$(readlink -f "$0")")/../scripts/python.sh" vmtest "$@"
