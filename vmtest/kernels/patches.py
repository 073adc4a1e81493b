# SPDX-License-Identifier: GPL-2.0
"""Patches as they arrive: a diff, files from git format-patch, or a series in an mbox."""

import email
import email.policy
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from email.message import EmailMessage
from pathlib import Path

from vmtest import tools
from vmtest.errors import VmtestError

MAX_SIZE = 64 << 20
MBOX_SEPARATOR = re.compile(rb"^From \S+ +\w{3} \w{3} +\d+ [\d:]+ .*\d{4}.*\n", re.MULTILINE)
MAIL_START = re.compile(rb"\A(?:[\w-]+:.*\n|[ \t].*\n)*Subject:", re.IGNORECASE)
DIFF_START = re.compile(r"^(?:diff --git |--- \S.*\n\+\+\+ \S)", re.MULTILINE)
POSITION = re.compile(r"\[[^\]]*?\b(\d+)/\d+\s*\]")
REVISION = re.compile(r"\[[^\]]*?(?:\b|PATCH)v(\d+)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Patch:
    title: str
    diff: str

    def apply(self, tree: Path) -> None:
        # No fuzz, as in git am: a hunk that lands on other code would be another patch.
        patch: tools.Command = [
            "patch",
            "-d",
            tree,
            "-p1",
            "--force",
            "--fuzz=0",
            "--no-backup-if-mismatch",
            "--reject-file=-",
        ]
        trial = tools.attempt([*patch, "--dry-run"], stdin=self.diff)
        if not trial.returncode:
            tools.run(patch, stdin=self.diff)
        elif not tools.attempt([*patch, "--dry-run", "--reverse"], stdin=self.diff).returncode:
            raise VmtestError(f"{self.title} is already applied to this tree.")
        else:
            raise VmtestError(
                f"{self.title} does not apply:\n{_failures(trial.stdout + trial.stderr)}"
            )


def _failures(output: str) -> str:
    file, found = "", []
    for line in output.splitlines():
        if line.startswith("checking file "):
            file = line.removeprefix("checking file ")
        elif line.startswith("|--- "):
            file = line.removeprefix("|--- ").removeprefix("a/")
        elif line.startswith("No file to patch"):
            found.append(f"{file}: no such file (paths need one leading folder, as from git diff)")
        elif re.match(r"Hunk #\d+ FAILED", line):
            found.append(f"{file}: {line}")
    return "\n".join(found) or tools.tail(output, 3)


def _diff_in(data: bytes) -> str:
    """Without the commit message, which may quote another diff, or a mailer's line ends."""
    text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
    start = DIFF_START.search(text)
    return text[start.start() :].removesuffix("\n") + "\n" if start else ""


def _mail_text(mail: EmailMessage) -> bytes:
    parts = (
        part.get_payload(decode=True)
        for part in mail.walk()
        if part.get_content_subtype() != "html"
    )
    return b"\n".join(part for part in parts if isinstance(part, bytes))


def _from_mails(path: Path, messages: Iterable[bytes]) -> list[Patch]:
    """A thread as saved from a list holds a cover letter and replies, in the order of arrival."""
    mails = [email.message_from_bytes(m, policy=email.policy.default) for m in messages]
    found = [Patch(str(mail["Subject"] or path.name), _diff_in(_mail_text(mail))) for mail in mails]
    found = [patch for patch in dict.fromkeys(found) if patch.diff]
    series = [patch for patch in found if not patch.title.lower().startswith("re:")] or found
    if len({match[1] if (match := REVISION.search(p.title)) else "1" for p in series}) > 1:
        raise VmtestError(f"{path} holds several revisions of a series. Save one, as `b4 am` does.")
    return sorted(series, key=lambda p: int(match[1]) if (match := POSITION.search(p.title)) else 0)


def _read_file(path: Path) -> list[Patch]:
    with path.open("rb") as file:
        data = file.read(MAX_SIZE + 1)
    if len(data) > MAX_SIZE:
        raise VmtestError(f"{path} is larger than {MAX_SIZE >> 20} MiB, the limit for a patch.")
    data = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").lstrip(b"\n")
    if MBOX_SEPARATOR.match(data) or MAIL_START.match(data):
        return _from_mails(path, filter(None, MBOX_SEPARATOR.split(data)))
    return [Patch(path.name, diff)] if (diff := _diff_in(data)) else []


def read(paths: Sequence[Path]) -> list[Patch]:
    """In order. A folder stands for its *.patch files, as git format-patch -o writes them."""
    series = []
    for path in paths:
        files = sorted(path.glob("*.patch")) if path.is_dir() else [path]
        found = [patch for file in files for patch in _read_file(file)]
        if not found and "cover-letter" not in path.name:
            raise VmtestError(f"{path} holds no unified diff in UTF-8 or ASCII text.")
        series += found
    if paths and not series:
        raise VmtestError("--patch was given only a cover letter.")
    return series
