"""A program written for a released version still runs: its names, parameters and flags are kept."""

import json
import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
DESCRIBE = runpy.run_path(str(FOLDER / "describe.py"))

# The only defaults that differ from a release's. Their old values are still accepted.
NEW_DEFAULTS = {
    "FewShotMIL": {  # fixed amounts of transfer did harm on embeddings
        "shrinkage=0.1": "shrinkage='auto'",
        "classifier_weight=0.7": "classifier_weight='auto'",
    },
}


@pytest.fixture(params=sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text("utf-8"))


def accepts_the_same_calls(old, new):
    def split(parameters):
        star = parameters.index("*") if "*" in parameters else len(parameters)
        return parameters[:star], parameters[star + 1 :]

    def is_kept(before, now):
        return now == before or now.startswith(f"{before}=")

    (old_positional, old_named), (positional, named) = split(old), split(new)
    added = [p for p in positional + named if not any(is_kept(before, p) for before in old)]
    return (
        len(positional) >= len(old_positional)
        and all(map(is_kept, old_positional, positional))
        and all(any(is_kept(before, now) for now in new) for before in old_named)
        and all("=" in parameter for parameter in added)
    )


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (["X", "k=1", "m=0", "*", "more=None", "tol=0.1"], True),
        (["X=None", "k=1", "tol=0.1"], True),
        (["X", "m=0", "k=1", "*", "tol=0.1"], False),
        (["X", "*", "k=1", "tol=0.1"], False),
        (["X", "k=2", "*", "tol=0.1"], False),
        (["X", "k=1"], False),
        (["X", "k=1", "*", "tol=0.1", "more"], False),
    ],
)
def test_the_comparison_of_signatures(new, expected):
    assert accepts_the_same_calls(["X", "k=1", "*", "tol=0.1"], new) is expected


def test_names_parameters_and_defaults_are_kept(released):
    current = DESCRIBE["library"]()
    assert released["library"].keys() - current.keys() == set()
    for name, old in released["library"].items():
        if old is not None:
            changed = NEW_DEFAULTS.get(name.rpartition(".")[2], {})
            old = [changed.get(parameter, parameter) for parameter in old]
            assert accepts_the_same_calls(old, current[name]), (name, old, current[name])


def test_commands_and_flags_are_kept(released):
    current = DESCRIBE["commands"]()
    for name, old in released["commands"].items():
        new = current[name]
        assert new["arguments"] >= old["arguments"] and new["required"] <= old["required"], name
        for flag, kind in old["flags"].items():
            allowed = {kind, "repeatable"} if kind == "value" else {kind}
            assert new["flags"].get(flag) in allowed, f"{name} {flag}"
