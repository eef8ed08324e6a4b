import subprocess
import sys

SCRIPT = """
import sys
from contextlib import suppress
from akt_pmil.cli import app, main
commands = [[x.name or x.callback.__name__, "--help"] for x in app.registered_commands]
for arguments in [["--version"], ["--help"], *commands]:
    with suppress(SystemExit):
        main(arguments)
print(*sys.modules, file=sys.stderr)
"""


def test_help_imports_no_numerical_library():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True)
    assert result.stdout.count(b"Usage:") >= 8
    assert not {b"numpy", b"sklearn", b"numba"} & set(result.stderr.split())
