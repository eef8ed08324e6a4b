"""Download and verify Fox, Tiger, Mutagenesis 1 and Newsgroups 1 to 3 (10 MB)."""

from _script import run

from akt_pmil.datasets import load_benchmark
from akt_pmil.datasets._benchmarks import DOWNLOADED


def main() -> None:
    for name in DOWNLOADED:
        print(name, load_benchmark(name, download=True))


if __name__ == "__main__":
    run(main)
