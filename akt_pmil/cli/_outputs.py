"""The outputs of a command: written all or none, and never over a file that it reads."""

import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from typer import echo

from akt_pmil._system import atomic_path, check_outputs, is_stream


class Outputs:
    """Hands out scratch paths, which take their places only if the ``with`` block ends well.

    An output that was not asked for is None, and so is its scratch path. The inputs may be named
    before or after the outputs.
    """

    def __init__(self) -> None:
        self._stack, self._streams = ExitStack(), ExitStack()
        self._inputs: list[Path] = []
        self._targets: list[Path] = []
        self._folders: dict[Path, Path] = {}

    def protect(self, paths: Iterable[Path | None], network: str | None = None) -> None:
        """Name files that the command reads, and its network, which may be a local folder."""
        self._inputs += [*filter(None, paths), *(Path(network).glob("*") if network else ())]
        self._check()

    def file(self, path: Path | None) -> Any:
        """Return the scratch file for ``path``."""
        if path is None:
            return None
        self._check(path)
        return self._stage(path)

    def folder(self, path: Path | None) -> Any:
        """Return a scratch folder, whose files join those in ``path``."""
        if path is None:
            return None
        nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise ValueError(f"cannot write in {path}: {nearest} is a file, or is read-only")
        scratch = Path(self._stack.enter_context(TemporaryDirectory()))
        self._folders[scratch] = path
        return scratch

    def report(self, message: str) -> None:
        """Print a message, on standard error if an output has taken standard output."""
        echo(message, err=any(map(_is_standard_output, self._targets)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: Any, error: BaseException | None, _traceback: Any) -> None:
        # Streams are written first: that can still fail, and then no file must be replaced.
        with self._stack, self._streams:
            if error is not None:
                raise error
            self._stage_folders()  # A clash in a folder still discards every other output.

    def _stage(self, path: Path) -> Path:
        stack = self._streams if is_stream(path) else self._stack
        return stack.enter_context(atomic_path(path))

    def _stage_folders(self) -> None:
        targets = {
            file: folder / file.relative_to(scratch)
            for scratch, folder in self._folders.items()
            for file in sorted(scratch.rglob("*"))
            if file.is_file()
        }
        self._check(*targets.values())
        for file, target in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, self._stage(target))

    def _check(self, *targets: Path) -> None:
        self._targets += targets
        if self._targets:
            check_outputs([*self._inputs, *_imported_files()], self._targets)


def _imported_files() -> list[Path]:
    """List the source of every imported module, such as that of a user's own method."""
    modules = list(sys.modules.values())
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    return [Path(file) for file in files if isinstance(file, str)]


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(1))
    return False
