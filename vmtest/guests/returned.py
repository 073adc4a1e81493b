# SPDX-License-Identifier: GPL-2.0
"""What a guest sent back: the journal of runner/journal.c, and then an archive of its files."""

import io
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

GZIP = 16 + zlib.MAX_WBITS
BEGIN = b"begin "
RESULTS_START = b'{"type":"run"'
RESULTS_END = b'{"type":"end"}\n'


@dataclass
class Returned:
    at: str = ""  # the last thing that began: the command, a test or a subtest
    records: bytes = b""  # of the tests that the last test_progs got through
    files: dict[str, bytes] | None = None  # None if the guest stopped before it sent them


def _members(data: bytes) -> Iterator[bytes]:
    """Unpack each gzip member, up to the first that is damaged or cut off."""
    while data:
        member = zlib.decompressobj(GZIP)
        try:
            text = member.decompress(data)
        except zlib.error:
            return
        if not member.eof:
            return
        yield text
        data = member.unused_data


def _unpack(archive: bytes) -> dict[str, bytes] | None:
    """Unpack a tar archive into memory, so that no name in it is ever a path on the host."""
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
            return {m.name: file.read() for m in tar if m.isfile() and (file := tar.extractfile(m))}
    except tarfile.TarError:
        return None


def read(data: bytes) -> Returned:
    returned = Returned()
    for message in _members(data):
        if message.startswith(BEGIN):
            returned.at = message.removeprefix(BEGIN).decode(errors="replace")
        elif message.startswith(RESULTS_START):
            returned.records = message
        elif message.startswith(b"{"):
            returned.records += message
        else:
            returned.files = _unpack(message)
    if returned.files and "out/in-journal" in returned.files:
        returned.files["tailcost/results.jsonl"] = returned.records
    return returned
