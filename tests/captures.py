# SPDX-License-Identifier: GPL-2.0
"""Changes to the machine code in a results file."""

from support import sample, write_records

DEAD_BYTES = 15  # a direct jump uses neither the map's address nor the key


def with_code(path, code, name="6.12"):
    """Put code in every static hop, in place of what loads the map and the key."""
    found = sample(name)
    capture = next(record for record in found if record["type"] == "jit")
    padded = bytes.fromhex(code).ljust(DEAD_BYTES, b"\x90")
    for image in capture["images"][:-1]:
        data = bytes.fromhex(image["code"])
        at = data.index(b"\x48\xbe")
        image["code"] = (data[:at] + padded + data[at + DEAD_BYTES :]).hex()
    return write_records(path, found)


def without_code(path):
    found = sample()
    for record in found:
        if record["type"] == "jit":
            record |= {"images": [], "thunks": [], "jump": "unknown", "reason": "withheld"}
    return write_records(path, found)
