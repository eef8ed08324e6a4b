"""Download and verify 1,763 photos of NUS-WIDE with their tags and ground truth (47 MB)."""

from _script import run

from akt_pmil.datasets import load_nuswide_photos


def main() -> None:
    data = load_nuswide_photos(download=True)
    print(f"{len(data.paths)} photos, {sum(map(bool, data.tags))} of them with tags")


if __name__ == "__main__":
    run(main)
