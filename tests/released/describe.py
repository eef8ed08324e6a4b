"""Print the public interface of the installed akt-pmil as JSON.

At each release, its output becomes a new file in this folder. Those files never change.
"""

import dataclasses
import inspect
import json
from importlib import import_module

import typer

MODULES = [
    "akt_pmil",
    "akt_pmil.bags",
    "akt_pmil.baselines",
    "akt_pmil.datasets",
    "akt_pmil.experiments",
    "akt_pmil.experiments.plots",
    "akt_pmil.features",
    "akt_pmil.io",
    "akt_pmil.metrics",
    "akt_pmil.retrieval",
    "akt_pmil.transfer",
]


def parameters(function):
    """List the parameters as Python spells them, such as ``["X", "k=100", "*", "tol=0.1"]``."""
    spelt = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in spelt:
            spelt.append("*")
        spelt.append(str(parameter.replace(annotation=parameter.empty)))
    return spelt


def members(cls):
    """Yield a class's own public methods and properties, and its documented attributes."""
    from numpydoc.docscrape import NumpyDocString

    for entry in NumpyDocString(inspect.getdoc(cls))["Attributes"]:
        yield from ((name.strip(), None) for name in entry.name.split(","))
    holder = cls if dataclasses.is_dataclass(cls) else cls()
    for name in dir(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        is_ours = owner.__module__.startswith("akt_pmil") and not name.endswith("_request")
        if is_ours and not name.startswith("_") and hasattr(holder, name):
            member = getattr(holder, name)
            yield name, parameters(member) if callable(member) else None


def library():
    found = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            item, path = getattr(module, name), f"{module.__name__}.{name}"
            is_error = inspect.isclass(item) and issubclass(item, Exception)
            found[path] = parameters(item) if callable(item) and not is_error else None
            if inspect.isclass(item) and not is_error and not _needs_arguments(item):
                found |= {f"{path}.{key}": value for key, value in members(item)}
    return found


def _needs_arguments(cls):
    required = [p for p in inspect.signature(cls).parameters.values() if p.default is p.empty]
    return bool(required) and not dataclasses.is_dataclass(cls)


def commands():
    from akt_pmil.cli import app

    root = typer.main.get_command(app)
    return {
        name: {
            "arguments": sum(p.param_type_name == "argument" for p in command.params),
            "required": sum(p.required for p in command.params),
            "flags": {
                flag: "switch" if p.is_flag else "repeatable" if p.multiple else "value"
                for p in command.params
                if p.param_type_name == "option"
                for flag in [*p.opts, *p.secondary_opts]
            },
        }
        for name, command in {"akt-pmil": root, **root.commands}.items()
    }


if __name__ == "__main__":
    entries = {"library": library(), "commands": commands()}
    parts = (
        f'"{part}": {{\n'
        + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in items.items())
        + "\n}"
        for part, items in entries.items()
    )
    print("{" + ",\n".join(parts) + "}")
