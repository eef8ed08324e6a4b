"""Download and verify CIFAR-10N's labels and the first 1,000 images of each class."""

from _script import run

from akt_pmil.datasets import load_cifar10n


def main() -> None:
    data = load_cifar10n(download=True)
    print(f"{len(data.paths)} images in {len(data.classes)} classes")


if __name__ == "__main__":
    run(main)
