# SPDX-License-Identifier: GPL-2.0
"""Reads patches as people have them: a diff, files from git format-patch, or an mbox."""

import email
import email.policy
import gzip
import re
import zlib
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
DIFFSTAT_END = re.compile(r"^ \d+ files? changed\b", re.MULTILINE)
POSITION = re.compile(r"\[[^\]]*?\b(\d{1,4})/(\d{1,4})\s*\]")
REVISION = re.compile(r"\[[^\]]*?(?:\b|PATCH)v(\d+)\b", re.IGNORECASE)
FILE_NAME = re.compile(r"^(?:---|\+\+\+) [^\s/]*/(\S+)", re.MULTILINE)
NOT_BUILT = ("Documentation/", "tools/", "samples/")
FUZZ = re.compile(r"Hunk #(\d+) succeeded at (\d+) with fuzz (\d+)")


@dataclass(frozen=True)
class Patch:
    title: str
    diff: str

    @property
    def is_reply(self) -> bool:
        return self.title.lower().startswith("re:")

    @property
    def position(self) -> tuple[int, int] | None:
        """The patch's place in its series: (2, 3) for [PATCH 2/3]."""
        match = POSITION.search(self.title)
        return (int(match[1]), int(match[2])) if match and not self.is_reply else None

    @property
    def is_cover_letter(self) -> bool:
        return self.position is not None and self.position[0] == 0

    def apply(self, tree: Path) -> list[str]:
        """Apply the patch to a tree, whole or not at all.

        Return a line for each hunk that needed fuzz, since it may have landed on other code.
        """
        patch: tools.Command = [
            "patch",
            "-d",
            tree,
            "-p1",
            "--batch",
            "--forward",  # or fuzz could add the lines of an applied patch a second time
            "--no-backup-if-mismatch",
            "--reject-file=-",
        ]
        trial = tools.attempt([*patch, "--dry-run"], stdin=self.diff)
        if not trial.returncode:
            return _fuzzy_hunks(tools.run(patch, stdin=self.diff))
        if not tools.attempt([*patch, "--dry-run", "--reverse"], stdin=self.diff).returncode:
            raise VmtestError(f"{self.title} is already applied to this tree.")
        raise VmtestError(f"{self.title} does not apply:\n{_failures(trial.stdout + trial.stderr)}")


def changed_files(series: Sequence[Patch]) -> list[str]:
    names = (name for patch in series for name in FILE_NAME.findall(patch.diff))
    return [name for name in dict.fromkeys(names) if name != "dev/null"]


def built_files(series: Sequence[Patch]) -> list[str]:
    """Name the files that a series changes, less those that go into no kernel."""
    return [name for name in changed_files(series) if not name.startswith(NOT_BUILT)]


def _fuzzy_hunks(output: str) -> list[str]:
    file, found = "", []
    for line in output.splitlines():
        if line.startswith("patching file "):
            file = line.removeprefix("patching file ")
        elif hunk := FUZZ.match(line):
            found.append(f"{file}: hunk #{hunk[1]} needed fuzz {hunk[3]}, at line {hunk[2]}")
    return found


def _failures(output: str) -> str:
    """Pick the hunks and files that failed from the output of patch(1)."""
    file, found = "", []
    for line in output.splitlines():
        if line.startswith("checking file "):
            file = line.removeprefix("checking file ")
        elif line.startswith("|--- "):
            file = line.removeprefix("|--- ").removeprefix("a/")
        elif line.startswith("No file to patch"):
            found.append(f"{file}: no such file (paths need one leading folder, as from git diff)")
        elif line.startswith("Reversed (or previously applied)"):
            found.append(f"{file}: the change is already there")
        elif re.match(r"Hunk #\d+ FAILED", line):
            found.append(f"{file}: {line}")
    return "\n".join(found) or tools.tail(output, 3)


def _diff_in(data: bytes) -> str:
    """Cut the diff out of a mail or file, without the commit message, which may quote another."""
    text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
    diffstat = DIFFSTAT_END.search(text)
    start = DIFF_START.search(text, diffstat.end() if diffstat else 0) or DIFF_START.search(text)
    return text[start.start() :].removesuffix("\n") + "\n" if start else ""


def _mail_text(mail: EmailMessage) -> bytes:
    parts = (
        part.get_payload(decode=True)
        for part in mail.walk()
        if part.get_content_subtype() != "html"
    )
    return b"\n".join(part for part in parts if isinstance(part, bytes))


def _from_mails(path: Path, messages: Iterable[bytes]) -> list[Patch]:
    """Sort the patches of a saved thread into their order, and leave out the replies."""
    mails = [email.message_from_bytes(m, policy=email.policy.default) for m in messages]
    found = [Patch(str(mail["Subject"] or path.name), _diff_in(_mail_text(mail))) for mail in mails]
    found = [patch for patch in dict.fromkeys(found) if patch.diff or patch.is_cover_letter]
    series = [patch for patch in found if not patch.is_reply] or found
    if len({match[1] if (match := REVISION.search(p.title)) else "1" for p in series}) > 1:
        raise VmtestError(f"{path} holds several revisions of a series. Save one, as `b4 am` does.")
    return sorted(series, key=lambda patch: patch.position or (0, 0))


def _read_bytes(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            data = file.read(MAX_SIZE + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise VmtestError(f"cannot unpack {path}: {error}") from error
    if len(data) > MAX_SIZE:
        raise VmtestError(f"{path} is larger than {MAX_SIZE >> 20} MiB, the limit for a patch.")
    return data


def _read_file(path: Path) -> list[Patch]:
    """Read the patches in one file, and the cover letter if it has one."""
    data = _read_bytes(path).removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").lstrip(b"\n")
    if MBOX_SEPARATOR.match(data) or MAIL_START.match(data):
        return _from_mails(path, filter(None, MBOX_SEPARATOR.split(data)))
    return [Patch(path.name, diff)] if (diff := _diff_in(data)) else []


def _refuse_gaps(name: object, series: Sequence[Patch], *, whole: bool) -> None:
    """Refuse a series that lacks a patch. Unless whole is set, it may start late or end early."""
    positions = [patch.position for patch in series if patch.position]
    for total in dict.fromkeys(total for _, total in positions):
        numbers = [number for number, of in positions if of == total]
        present = set(numbers) - {0}
        if not present:
            continue
        first, last = (1, total) if whole else (min(present), max(present))
        if missing := [f"{n}/{total}" for n in range(first, last + 1) if n not in present]:
            raise VmtestError(
                f"{name} lacks patch {', '.join(missing)} of the series.\n"
                "Save the whole thread. To test a part, give consecutive patches as single files."
            )
        if whole and (twice := [n for n in sorted(present) if numbers.count(n) > 1]):
            raise VmtestError(
                f"{name} holds patch {twice[0]}/{total} twice. Save one series, as `b4 am` does."
            )


def read(paths: Sequence[Path]) -> list[Patch]:
    """Read the --patch arguments, in order. A folder stands for the *.patch files in it."""
    series = []
    for path in paths:
        files = sorted(path.glob("*.patch")) if path.is_dir() else [path]
        found = [patch for file in files for patch in _read_file(file)]
        if not found and "cover-letter" not in path.name:
            raise VmtestError(f"{path} holds no unified diff in UTF-8 or ASCII text.")
        _refuse_gaps(path, found, whole=len(found) > 1)
        series += [patch for patch in found if not patch.is_cover_letter]
    if paths and not series:
        raise VmtestError("--patch was given only a cover letter.")
    _refuse_gaps("--patch", series, whole=False)
    return series
