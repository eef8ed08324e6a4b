"""For maintainers: rebuild the checksums that downloads are held to, from a complete mirror."""

import gzip
from pathlib import Path

from _script import run

from akt_pmil.datasets._download import ORIGINS
from akt_pmil.datasets._fetch import REGISTRY, sha256


def main(mirror: Path) -> None:
    names = (path.relative_to(mirror).as_posix() for path in mirror.rglob("*") if path.is_file())
    prefixes = tuple(origin["prefix"] for origin in ORIGINS)
    known = sorted(name for name in names if name.startswith(prefixes))
    if missing := [start for start in prefixes if not any(n.startswith(start) for n in known)]:
        raise FileNotFoundError(f"{mirror} has no {missing[0]}*")
    lines = "".join(f"{sha256(mirror / name)} {name}\n" for name in known)
    REGISTRY.write_bytes(gzip.compress(lines.encode(), mtime=0))
    print(f"{len(known)} checksums written to {REGISTRY}")


if __name__ == "__main__":
    run(main)
