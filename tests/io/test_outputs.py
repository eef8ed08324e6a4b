"""Writing a file loses nothing."""

import csv
import errno
import os
import sys
from pathlib import Path

import pytest

from akt_pmil._system import atomic_path, check_outputs
from akt_pmil.io import write_csv

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes, links and /dev/fd")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out.csv").write_text("old\n")
    return tmp_path / "out.csv"


def test_written_text_is_never_a_formula(old):
    cells = ["=1+1", "+a", "-a", "@a", " =a", "a;=b", "-1", "a-b", -0.5]
    write_csv(old, ["=head"], [cells])
    assert list(csv.reader(old.read_text().splitlines())) == [
        ["'=head"],
        ["'=1+1", "'+a", "'-a", "'@a", "' =a", "a;'=b", "-1", "a-b", "-0.5"],
    ]


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_keeps_its_mode_and_its_symbolic_link(old, mode):
    old.chmod(mode)
    link = old.with_name("link.csv")
    link.symlink_to(old)
    with atomic_path(link) as scratch:
        write_csv(scratch, ["new"], [])
    assert (old.read_text(), old.stat().st_mode & 0o777, link.is_symlink()) == ("new\n", mode, True)


def test_a_read_only_file_is_refused(old):
    old.chmod(0o444)
    with pytest.raises(PermissionError, match=r"out\.csv: it is read-only"):
        write_csv(old, ["new"], [])
    assert old.read_text() == "old\n"


@posix
def test_streams_are_appended_to(old):
    link = old.with_name("stdout")
    with old.open("a") as log:
        link.symlink_to(f"/dev/fd/{log.fileno()}")
        write_csv(link, ["new"], [])
    assert old.read_text() == "old\nnew\n"
    os.mkfifo(pipe := old.with_name("pipe"))
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_csv(pipe, ["new"], [])
        assert reader.read() == "new\n"


def test_errors_name_the_output_and_leave_it_whole(old, monkeypatch):
    with pytest.raises(OSError) as full, atomic_path(old) as scratch, atomic_path(scratch):
        raise OSError(errno.ENOSPC, "No space left on device")

    def refuse(path, *args, **kwargs):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    monkeypatch.setattr(Path, "touch", refuse)
    with pytest.raises(PermissionError) as denied:
        write_csv(old, ["new"], [])
    assert full.value.filename == denied.value.filename == str(old)
    assert (list(old.parent.iterdir()), old.read_text()) == ([old], "old\n")


@posix
def test_an_input_is_no_output_under_any_name(old):
    soft, hard, new = (old.with_name(name) for name in ("soft", "hard", "new"))
    soft.symlink_to(old)
    hard.hardlink_to(old)
    for outputs in [old], [soft], [hard], [new, new.parent / ".." / new.parent.name / "new"]:
        with pytest.raises(ValueError, match="also an input, or another output"):
            check_outputs([old], outputs)
    check_outputs([old], [new, None, Path(os.devnull), Path(os.devnull)])
