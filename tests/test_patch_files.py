# SPDX-License-Identifier: GPL-2.0
"""Patches as people save them, and the copies of a tree that they are applied to."""

import gzip
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_edits import as_diff
from support import run
from vmtest.errors import VmtestError
from vmtest.kernels import kconfig, patches
from vmtest.kernels.source import JIT, Commit, Folder

TEXT = "".join(f"\tline {n};\n" for n in range(20))
FIRST, SECOND = ("line 3;", "line three;"), ("line three;", "line III é;")
SEPARATOR = b"From mboxrd@z Thu Jan  1 00:00:00 1970\n"


def mail(subject, body, encoding="8bit"):
    message = EmailMessage()
    message["From"], message["Subject"] = "dev@example.org", subject
    message.set_content(f"The reason.\n---\n{body}-- \n2.39.0\n", cte=encoding)
    return message.as_bytes()


def make_tree(folder):
    (folder / JIT).parent.mkdir(parents=True)
    (folder / JIT).write_text(TEXT)
    return folder


def apply(tree, data):
    (tree / "saved").write_bytes(data)
    for patch in patches.read([tree / "saved"]):
        patch.apply(tree)
    return (tree / JIT).read_text()


@given(
    order=st.permutations(range(4)),
    encoding=st.sampled_from(["8bit", "quoted-printable", "base64"]),
    line_end=st.sampled_from([b"\n", b"\r\n"]),
    mark=st.sampled_from([b"", b"\xef\xbb\xbf"]),
)
def test_a_thread_from_a_list(tmp_path_factory, order, encoding, line_end, mark):
    thread = [
        mail("[PATCH bpf 0/2] cover", ""),
        mail("[PATCH bpf 1/2] one", as_diff(TEXT, FIRST), encoding),
        mail("[PATCH bpf 2/2] two", as_diff(TEXT.replace(*FIRST), SECOND), encoding),
        mail("Re: [PATCH bpf 1/2] one", as_diff(TEXT, ("line 9", "a suggestion"))),
    ]
    data = mark + b"".join(SEPARATOR + thread[n] + b"\n" for n in order).replace(b"\n", line_end)
    tree = make_tree(tmp_path_factory.mktemp("tree"))
    assert apply(tree, data) == TEXT.replace(*FIRST).replace(*SECOND)


@pytest.mark.parametrize(
    "saved",
    [str.encode, lambda d: d.replace("\n", "\r\n").encode(), lambda d: mail("x", d)],
)
def test_one_patch(tmp_path, saved):
    assert apply(make_tree(tmp_path), saved(as_diff(TEXT, FIRST))) == TEXT.replace(*FIRST)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (as_diff(TEXT.replace(*FIRST), SECOND), f"{JIT}: Hunk #1 FAILED"),
        (as_diff(TEXT.replace(*FIRST), FIRST[::-1]), "already applied"),
        (as_diff(TEXT, FIRST).replace("net/", "gone/"), "gone/bpf_jit_comp.c: no such file"),
        ("hello\n", "holds no unified diff"),
    ],
)
def test_refusals(tmp_path, data, words):
    with pytest.raises(VmtestError, match=words):
        apply(make_tree(tmp_path), data.encode())
    assert (tmp_path / JIT).read_text() == TEXT


def numbered(number, total):
    diff = f"--- /dev/null\n+++ b/file{number}\n@@ -0,0 +1 @@\n+text\n"
    return SEPARATOR + mail(f"[PATCH bpf-next v2 {number:02}/{total}] part", diff) + b"\n"


@given(data=st.data(), total=st.integers(2, 12), form=st.sampled_from(["mbox", "gz", "folder"]))
def test_a_series_is_whole_and_its_cover_letter_is_no_patch(tmp_path_factory, data, total, form):
    """The cover letter, 0/N, holds a diff too."""
    lost = data.draw(st.sets(st.integers(0, total), max_size=min(2, total - 1)))
    numbers = [n for n in data.draw(st.permutations(range(total + 1))) if n not in lost]
    path = tmp_path_factory.mktemp("series")
    if form == "folder":
        for n in numbers:
            (path / f"{n:04}.patch").write_bytes(numbered(n, total))
    else:
        path /= f"t.{form}"
        thread = b"".join(numbered(n, total) for n in numbers)
        path.write_bytes(gzip.compress(thread) if form == "gz" else thread)

    if missing := ", ".join(f"{n}/{total}" for n in sorted(lost - {0})):
        with pytest.raises(VmtestError, match=f"lacks patch {missing} of"):
            patches.read([path])
    else:
        found = [patch.position for patch in patches.read([path])]
        assert found == [(n, total) for n in range(1, total + 1)]


def test_single_files_may_be_a_part_of_a_series_without_a_gap(tmp_path):
    files = [tmp_path / str(n) for n in range(5)]
    for n, file in enumerate(files):
        file.write_bytes(numbered(n, 4))
    assert [patch.position for patch in patches.read(files[2:4])] == [(2, 4), (3, 4)]
    with pytest.raises(VmtestError, match="lacks patch 2/4"):
        patches.read([files[1], files[3]])
    with pytest.raises(VmtestError, match="only a cover letter"):
        patches.read(files[:1])


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("t.mbox", numbered(1, 1) + numbered(1, 1).replace(b"+text", b"+resent"), "1/1 twice"),
        ("t.mbox.gz", gzip.compress(numbered(1, 1))[:-9], "cannot unpack"),
        ("t.mbox.gz", numbered(1, 1), "cannot unpack"),
    ],
    ids=["twice", "cut", "plain"],
)
def test_an_unusable_series(tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(VmtestError, match=words):
        patches.read([tmp_path / name])


def test_a_diff_in_the_commit_message_is_not_applied(tmp_path):
    quoted = as_diff(TEXT, ("line 15", "for debugging"))
    body = f"{quoted}---\n 1 file changed, 1 insertion(+)\n\n{as_diff(TEXT, FIRST)}"
    assert apply(make_tree(tmp_path), mail("[PATCH] one", body)) == TEXT.replace(*FIRST)


def test_a_hunk_that_needs_fuzz_is_applied_once_and_named(tmp_path):
    added = ("line 9;\n", "line 9;\n\tadded;\n")
    patch = patches.Patch("one", as_diff(TEXT.replace("line 7", "older"), added))
    assert patch.apply(make_tree(tmp_path)) == [f"{JIT}: hunk #1 needed fuzz 1, at line 8"]
    with pytest.raises(VmtestError, match="already applied"):
        patch.apply(tmp_path)
    assert (tmp_path / JIT).read_text() == TEXT.replace(*added)
    assert patches.Patch("two", as_diff(TEXT, FIRST)).apply(tmp_path) == []


@given(
    st.dictionaries(st.from_regex(r"CONFIG_[A-Z0-9_]+", fullmatch=True), st.sampled_from("ynm1"))
)
def test_config_round_trip(config):
    assert kconfig.parse(kconfig.render(config).replace("\n", " \r\n"), "x") == config


def test_copies_follow_the_source_and_leave_it_alone(tmp_path):
    tree, copy = make_tree(tmp_path / "linux"), tmp_path / "workspace/src"
    copy.mkdir(parents=True)
    git = ["git", "-C", tree, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "one"]):
        run(*git, *step)
    (tree / JIT).write_text("dirty\n")
    (tree / "stale.o").touch()
    before = Folder(tree, "").fingerprint(), (tree / ".git/index").read_bytes()

    for source, text in [(Folder(tree, ""), "dirty\n"), (Commit(tree, "HEAD"), TEXT)] * 2:
        (copy / "left-by-a-patch.c").touch()
        source.copy_to(copy)
        assert {path.name: path.read_text() for path in copy.rglob("*.*")} == {
            "bpf_jit_comp.c": text
        }
    assert (Folder(tree, "").fingerprint(), (tree / ".git/index").read_bytes()) == before


def test_a_copy_follows_edits_on_either_side(tmp_path):
    tree, copy = make_tree(tmp_path / "linux"), tmp_path / "src"
    odd = "an odd\nname.c"
    steps = [
        lambda: (tree / odd).write_text("one"),
        lambda: (tree / "built.o").write_text("one"),
        lambda: None,
        lambda: (tree / odd).write_text("two"),
        lambda: (copy / JIT).write_text(TEXT.upper()),
        lambda: (tree / "built.o").write_text("two"),
        (copy / JIT).unlink,
        (tree / odd).unlink,
    ]
    for step in steps:
        step()
        Folder(tree, "").copy_to(copy)
        run("diff", "--recursive", "--exclude=*.o", tree, copy)
        assert not (copy / "built.o").exists()
