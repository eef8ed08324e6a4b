"""Downloading files into the cache. A file gets there only once its checksum is right."""

import csv
import hashlib
import tarfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from tqdm import tqdm

from akt_pmil._system import require, write_file

require("requests", "data")

import requests  # noqa: E402
import urllib3  # noqa: E402

# Files whose names start with `prefix` here start with `path` in a `repository`, at a `commit`.
with Path(__file__).with_name("origins.tsv").open(encoding="utf-8") as _file:
    ORIGINS = list(csv.DictReader(_file, delimiter="\t"))
FILE_URL = "https://raw.githubusercontent.com/{repository}/{commit}/"
ARCHIVE_URL = "https://github.com/{repository}/archive/{commit}.tar.gz"
MIN_FILES_FOR_ARCHIVE = 500
MAX_ARCHIVE_BYTES = 2_000_000_000  # unpacked; files that lie further in are requested singly
_BUSY = (408, 429, 500, 502, 503, 504)
# The waits double up to 20 s, and sum to 52 s. A server that names a wait gets up to a minute.
_RETRY = urllib3.Retry(
    total=8, status_forcelist=_BUSY, backoff_factor=0.25, backoff_max=20, retry_after_max=60
)
_TIMEOUT = 30  # seconds of silence
_N_CONNECTIONS = 4
_N_TRANSFERS = 3  # tries for a file that arrives cut short or altered
_FAILURES = (OSError, EOFError, tarfile.TarError, urllib3.exceptions.HTTPError)


def download(files: dict[str, str], folder: Path, mirror: str | None) -> None:
    """Fetch ``files``, which maps names to checksums, from ``mirror`` or else from GitHub."""
    failures: list[OSError] = []

    def store(name: str, content: bytes) -> bool:
        if is_right := hashlib.sha256(content).hexdigest() == files[name]:
            (folder / name).unlink(missing_ok=True)  # a damaged copy may be read-only
            write_file(folder / name, content)
            bar.update()
        return is_right

    def download_one(name: str) -> None:
        if failures:  # Each further file would wait for a busy server again.
            return
        try:
            address = _address(name, mirror)
            if not any(store(name, _content(session, address)) for _ in range(_N_TRANSFERS)):
                raise OSError(f"refused {address}: its checksum shows it is truncated or altered")
        except OSError as error:
            failures.append(error)
            raise

    bar = tqdm(desc=next(iter(files)).split("/")[0], total=len(files), unit="file", disable=None)
    with requests.Session() as session, bar, ThreadPoolExecutor(_N_CONNECTIONS) as pool:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=_RETRY))
        done = set()
        if not mirror:
            for url, names in groupby(files, lambda name: ARCHIVE_URL.format_map(_origin(name))):
                unpacked = _from_archive(session, url, list(names))
                done |= {name for name, content in unpacked if store(name, content)}
        list(pool.map(download_one, [name for name in files if name not in done]))


def _origin(name: str) -> dict[str, str]:
    """Give a file's ``repository``, ``commit`` and ``path``."""
    origin = next(origin for origin in ORIGINS if name.startswith(origin["prefix"]))
    return origin | {"path": origin["path"] + name.removeprefix(origin["prefix"])}


def _address(name: str, mirror: str | None) -> str:
    if not mirror:
        return FILE_URL.format_map(origin := _origin(name)) + quote(origin["path"])
    if "://" in mirror:
        return f"{mirror.rstrip('/')}/{quote(name)}"
    return str(Path(mirror, name).expanduser())


def _from_archive(
    session: requests.Session, url: str, names: list[str]
) -> Iterator[tuple[str, bytes]]:
    """If there are many files, read their repository's archive as far as the last of them.

    If the archive is absent or breaks off, this just ends: the rest are then requested singly.
    """
    if len(names) < MIN_FILES_FOR_ARCHIVE:
        return
    wanted = {_origin(name)["path"]: name for name in names}
    with suppress(*_FAILURES), session.get(url, timeout=_TIMEOUT, stream=True) as response:
        response.raise_for_status()
        with tarfile.open(fileobj=response.raw, mode="r|gz") as archive:
            for member in archive:
                if not wanted or member.offset + member.size > MAX_ARCHIVE_BYTES:
                    return
                path = member.name.partition("/")[2]  # below the folder named after the commit
                if member.isfile() and path in wanted and (file := archive.extractfile(member)):
                    yield wanted.pop(path), file.read()


def _content(session: requests.Session, address: str) -> bytes:
    """Return the file's bytes, or none if the transfer breaks off once it has begun."""
    try:
        if "://" not in address:
            return Path(address).read_bytes()
        with session.get(address, timeout=_TIMEOUT, stream=True) as response:
            response.raise_for_status()
            with suppress(requests.RequestException):
                return bytes(response.content)
        return b""
    except _FAILURES as error:
        advice = "run again to resume"
        if isinstance(error, requests.exceptions.RetryError):
            advice = f"the server is busy or limits requests: wait an hour, then {advice}"
        elif isinstance(error, requests.HTTPError | FileNotFoundError):
            advice = "set AKT_PMIL_MIRROR to a folder or an address that has a copy"
        raise ConnectionError(f"could not fetch {address} ({advice}): {error}") from None
