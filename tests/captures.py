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


def without_counter(path):
    """6.12's static hops, each of which jumps on from where a tail call enters it."""
    found = sample()
    *hops, _ = next(record for record in found if record["type"] == "jit")["images"]
    for image in hops:
        data = bytes.fromhex(image["code"])
        entry = data.index(bytes.fromhex("4883f821"))
        jump = data.index(bytes.fromhex("5858e9")) + 2
        image["code"] = (
            data[:entry] + bytes([0xEB, jump - entry - 2, 0x90, 0x90]) + data[entry + 4 :]
        ).hex()
    return write_records(path, found)
