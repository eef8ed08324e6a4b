"""The options that the commands share. A dataclass holds those that always come together."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option
from typer.core import TyperCommand, TyperOption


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


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each parameter that is a dataclass, and gather their values."""
    groups: dict[str, Any] = {}
    flat: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
        flat += signature(groups[name]).parameters.values() if name in groups else [parameter]

    @wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(*(values.pop(field.name) for field in fields(group)))
        command(**values)

    run.__signature__ = Signature([x.replace(kind=x.KEYWORD_ONLY) for x in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {x.name: x.annotation for x in flat}
    return run


def jobs_option(help: str) -> Any:
    def not_zero(jobs: int | None) -> int | None:
        if jobs == 0:
            raise BadParameter("give 1 or more, or -1 for one process on each core")
        return jobs

    return Option("--jobs", "-j", metavar="N", callback=not_zero, help=help)


Jobs = Annotated[int, jobs_option("For photos: processes; -1 is one for each core.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Seeds every random choice.")]
Network = Annotated[
    str | None, Option(metavar="NAME", help="For pretrained features: a hub name or a folder.")
]
Photos = Annotated[Path, Argument(metavar="PHOTOS", help="A folder of photos, at any depth.")]
Html = Annotated[Path | None, Option(metavar="OUT", help="Write a gallery in one file.")]


@dataclass(frozen=True)
class BagOptions:
    file: Annotated[
        Path,
        Argument(
            metavar="FILE", help="A bag file, a folder of feature files, or a folder of photos."
        ),
    ]
    labels: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="A table of each bag's id or file name, its label, and any group or fold. Repeat "
            "it for tables that share a column, such as those of slides and of patients.",
        ),
    ] = None
    group_column: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The patient, scaffold or site: its bags are never split up. By default, a column "
            "such as patient or case_id; 'none' says that the bags are independent.",
        ),
    ] = None
    skip_unlabelled: Annotated[
        bool, Option("--skip-unlabelled", help="Leave out bags without a label, and empty files.")
    ] = False
    bag_column: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The bag ids' column: its name, or its number from 1."),
    ] = None
    label_column: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="The labels' column; repeat for several.")
    ] = None
    ignore_column: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column that is no feature; repeatable.")
    ] = None
    keep_column: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A feature that looks like an id; repeatable."),
    ] = None


@dataclass(frozen=True)
class TrainingOptions:
    sources: Annotated[
        list[Path] | None,
        Option(
            "--sources",
            "--source",
            metavar="FILE",
            help="Bags of other categories to transfer from; repeat it for several files. A file "
            "with two classes is one source, and a file with more gives a source for each.",
        ),
    ] = None
    positive: Annotated[
        str | None,
        Option(
            "--positive",
            "--target",
            metavar="LABEL",
            help="Learn this class against the rest. Of two words, the bags decide by default.",
        ),
    ] = None
    regression: Annotated[
        bool | None,
        Option(
            "--regression/--classification",
            help="Predict a number, or a class. By default, labels with fractions or with mostly "
            "different values are numbers.",
            show_default=False,
        ),
    ] = None
    settings: Annotated[
        list[str] | None,
        Option("--set", "-s", metavar="NAME=VALUE", help="A parameter, such as C=10; repeatable."),
    ] = None
    tune: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=A,B,C",
            help="Values to try, such as C=1,10,100, on inner folds of training bags; repeatable.",
        ),
    ] = None
    scale: Annotated[bool, Option(help="Standardise the features.")] = True
    seed: Seed = 0
    features: Annotated[
        str | None, Option(metavar="KIND", help="For photos: regions (the default) or pretrained.")
    ] = None
    network: Network = None


@dataclass(frozen=True)
class CollectionOptions:
    folder: Photos
    tags: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A table with the columns file and tags. By default, the photos' own keywords.",
        ),
    ] = None
    by_folder: Annotated[
        bool, Option("--folders", help="Take the name of each photo's subfolder as its tag.")
    ] = False
    network: Network = None
    seed: Seed = 0
    jobs: Jobs = -1
