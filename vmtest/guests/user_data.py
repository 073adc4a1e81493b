# SPDX-License-Identifier: GPL-2.0
"""Keeps a user's packet and maps' contents off the host's disk.

Replay needs them, so test_progs in a guest leaves them in its graphs, marked. They are
replayed from memory, and taken out of everything that is saved.
"""

import re

# helpers/experiment.c writes these.
FOR_REPLAY = b'"user_data":"for replay"'
WITHHELD = b'"user_data":"withheld"'
KEPT = b'"user_data":"kept"'
DATA = re.compile(rb'("(?:packet|values)":")[0-9a-f]*')


def is_in(data: bytes) -> bool:
    return FOR_REPLAY in data or KEPT in data


def removed_from(data: bytes) -> bytes:
    """Blank the packet and the maps in results, or in a log that quotes them, even if cut off."""
    lines = data.split(b"\n")
    return b"\n".join(
        DATA.sub(rb"\1", line).replace(FOR_REPLAY, WITHHELD) if FOR_REPLAY in line else line
        for line in lines
    )
