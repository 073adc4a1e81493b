# SPDX-License-Identifier: GPL-2.0
"""Changes to the machine code in the sample results file."""

from support import sample, write_records

DEAD_BYTES = 15  # a direct jump uses neither the map's address nor the key


def static_hops(found):
    graph = next(record for record in found if record["type"] == "graph")
    return [program["functions"][0] for program in graph["programs"][:-1]]


def with_code(path, code):
    """Put code in every static hop, in place of what loads the map and the key."""
    found = sample()
    padded = bytes.fromhex(code).ljust(DEAD_BYTES, b"\x90")
    for hop in static_hops(found):
        data, at = bytes.fromhex(hop["code"]), hop["references"].pop(0)["offset"]
        hop["code"] = (data[:at] + padded + data[at + DEAD_BYTES :]).hex()
    return write_records(path, found)


def without_code(path):
    found = sample()
    for graph in (record for record in found if record["type"] == "graph"):
        graph |= {"sites": [], "thunks": [], "jump": "unknown", "reason": "withheld"}
        for program in graph["programs"]:
            program["functions"] = [{"addr": None, "code": ""}]
    return write_records(path, found)


def without_counter(path):
    """6.12's static hops, each of which jumps on from where a tail call enters it."""
    found = sample()
    for hop in static_hops(found):
        data = bytes.fromhex(hop["code"])
        entry = data.index(bytes.fromhex("4883f821"))
        jump = data.index(bytes.fromhex("5858e9")) + 2
        hop["code"] = (
            data[:entry] + bytes([0xEB, jump - entry - 2, 0x90, 0x90]) + data[entry + 4 :]
        ).hex()
    return write_records(path, found)
