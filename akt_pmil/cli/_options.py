"""The options that the commands share."""

from copy import copy
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option
from typer.core import TyperCommand, TyperOption

from akt_pmil.methods import names_of

METHOD_NAMES = ", ".join(names_of("classifier", "regressor"))
MODEL_FILE = Path("model.npz")


class Command(TyperCommand):
    """Refuses two values for an option that takes one, of which Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # A copy of the command in which every option repeats collects all the values.
        collector = copy(self)
        collector.params = [copy(param) for param in self.params]
        single = [x for x in collector.params if isinstance(x, TyperOption) and not x.multiple]
        for option in single:
            option.multiple = True
        given, _, _ = collector.make_parser(ctx).parse_args(list(args))
        for option in single:
            name, values = option.opts[0], dict.fromkeys(given.get(str(option.name), ()))
            if len(values) > 1 and option.secondary_opts:
                raise ValueError(f"give {name} or {option.secondary_opts[0]}, not both")
            if len(values) > 1:
                raise ValueError(f"{name} takes one value, but got {' and '.join(values)}")
        return super().parse_args(ctx, args)


def _not_zero(jobs: int) -> int:
    if jobs == 0:
        raise BadParameter("give 1 or more, or -1 for one process on each core")
    return jobs


File = Annotated[
    Path,
    Argument(metavar="FILE", help="A bag file, a folder of feature files, or a folder of photos."),
]
Labels = Annotated[
    list[Path] | None,
    Option(
        "--labels",
        metavar="FILE",
        help="A table of each bag's id or file name, its label, and any group or fold. Repeat it "
        "for tables that share a column, such as those of slides and of patients.",
    ),
]
SkipUnlabelled = Annotated[
    bool, Option("--skip-unlabelled", help="Leave out bags without a label, and empty files.")
]
Sources = Annotated[
    list[Path] | None,
    Option(
        "--sources",
        "--source",
        metavar="FILE",
        help="Bags of other categories to transfer from; repeat it for several files. A file with "
        "two classes is one source, and a file with more gives a source for each.",
    ),
]
Positive = Annotated[
    str | None,
    Option(
        "--positive",
        "--target",
        metavar="LABEL",
        help="Learn this class against the rest. Of two words, the bags decide by default.",
    ),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", "-s", metavar="NAME=VALUE", help="A parameter, such as C=10; repeatable."),
]
Tune = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=A,B,C",
        help="Values to try, such as C=1,10,100, on inner folds of the training bags; repeatable.",
    ),
]
Regression = Annotated[
    bool | None,
    Option(
        "--regression/--classification",
        help="Predict a number, or a class. By default, labels with fractions or with mostly "
        "different values are numbers.",
        show_default=False,
    ),
]
Scale = Annotated[bool, Option(help="Standardise the features.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Seeds every random choice.")]
BagColumn = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The bag ids' column: its name, or its number from 1."),
]
LabelColumns = Annotated[
    list[str] | None,
    Option("--label-column", metavar="COLUMN", help="The labels' column; repeat it for several."),
]
GroupColumn = Annotated[
    str | None,
    Option(
        metavar="COLUMN",
        help="The patient, scaffold or site: its bags are never split up. By default, a column "
        "such as patient or case_id; 'none' says that the bags are independent.",
    ),
]
KeepColumns = Annotated[
    list[str] | None,
    Option("--keep-column", metavar="COLUMN", help="A feature that looks like an id; repeatable."),
]
IgnoreColumns = Annotated[
    list[str] | None,
    Option("--ignore-column", metavar="COLUMN", help="A column that is no feature; repeatable."),
]
Features = Annotated[
    str | None, Option(metavar="KIND", help="For photos: regions (the default) or pretrained.")
]
Network = Annotated[
    str | None, Option(metavar="NAME", help="For pretrained features: a hub name or a folder.")
]
Jobs = Annotated[
    int,
    Option(
        "--jobs",
        "-j",
        metavar="N",
        callback=_not_zero,
        help="For photos: processes; -1 is one for each core.",
    ),
]
Photos = Annotated[Path, Argument(metavar="PHOTOS", help="A folder of photos, at any depth.")]
Tags = Annotated[
    Path | None,
    Option(
        "--tags",
        metavar="FILE",
        help="A table with the columns file and tags. By default, the photos' own keywords.",
    ),
]
ByFolder = Annotated[
    bool, Option("--folders", help="Take the name of each photo's subfolder as its tag.")
]
Html = Annotated[Path | None, Option(metavar="OUT", help="Write a gallery in one file.")]
