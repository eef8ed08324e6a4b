"""Verify COREL2000 and the seven benchmarks that come with the data extra."""

from _script import run

from akt_pmil.datasets import load_benchmark, load_corel2000


def main() -> None:
    print("corel2000:", load_corel2000())
    for name in ("musk1", "musk2", "elephant", "ucsb", "brown_creeper", "protein", "web1"):
        print(f"{name}:", load_benchmark(name))


if __name__ == "__main__":
    run(main)
