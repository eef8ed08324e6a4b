"""Writing a file whole or not at all, and never over an input."""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir
from uuid import uuid4

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # these errors come without a file name


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces ``path`` if the block succeeds.

    A file that exists keeps its permissions, and a symbolic link keeps pointing at it. A stream,
    such as a pipe or ``/dev/stdout``, is appended to instead.
    """
    path = Path(path)
    descriptor, appends = _descriptor(path), is_stream(path)
    target = path if appends else Path(os.path.realpath(path))
    if descriptor is None:
        _check_writable(target, path)
    folder = Path(gettempdir()) if appends else target.parent
    scratch = folder / f".{uuid4().hex}{path.suffix}"
    try:
        scratch.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield scratch
        if appends:
            sys.stdout.flush()
            stream = path if descriptor is None else os.dup(descriptor)
            with scratch.open("rb") as source, open(stream, "ab") as sink:  # noqa: PTH123
                shutil.copyfileobj(source, sink)
        else:
            _copy_permissions(target, scratch)
            scratch.replace(target)
    except OSError as error:
        disk_is_full = error.filename is None and error.errno in _DISK_FULL
        if disk_is_full or str(error.filename) == str(scratch):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_file(path: Path, content: str | bytes) -> None:
    """Write a file atomically, and make its folder. Text is UTF-8, with its line ends as given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def is_stream(path: Path) -> bool:
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


def check_outputs(inputs: Iterable[Path], outputs: Iterable[Path | None]) -> None:
    """Refuse an output that is an input or another output, under any name or link."""
    taken = set(map(_identity, inputs))
    for path in filter(None, outputs):
        if path.exists() and not path.is_file():  # A pipe or a terminal loses nothing.
            continue
        if _identity(path) in taken:
            raise ValueError(f"cannot write {path}: it is also an input, or another output")
        if _descriptor(path) is None:
            taken.add(_identity(path))


def _identity(path: Path) -> Hashable:
    if path.exists() and (status := path.stat()).st_ino:
        return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))


def _descriptor(path: Path) -> int | None:
    """Return the open file descriptor that a name such as ``/dev/stdout`` stands for."""
    descriptors = os.path.realpath("/dev/fd")
    for _ in range(40):  # Linux follows no more links than this.
        if path.name.isdecimal() and os.path.realpath(path.parent) == descriptors:
            return int(path.name) if path.exists() else None
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))


def _check_writable(target: Path, path: Path) -> None:
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    if target.is_dir() or target.is_block_device():
        raise ValueError(f"cannot write {path}: it is a folder or a device, not a file")
    # The superuser has access to every file, so the mode is checked too.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"cannot write {path}: it is read-only")


def _copy_permissions(target: Path, scratch: Path) -> None:
    if not target.exists():
        return
    status = target.stat()
    if hasattr(os, "chown"):
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(OSError):  # Only the superuser can give a file away.
                os.chown(scratch, owner, group)
    with suppress(PermissionError):  # Some file systems, such as FAT, have no modes.
        scratch.chmod(stat.S_IMODE(status.st_mode))
