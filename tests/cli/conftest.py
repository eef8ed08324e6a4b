import pytest

from akt_pmil.cli import main


@pytest.fixture
def command_line(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder. Return its output, or its error if it should fail.

    A failure must give one line and change no file. Standard error is kept as ``.err``.
    """
    monkeypatch.chdir(tmp_path)

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def run(command, status=0):
        before = contents() if status else None
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        out, run.err = capsys.readouterr()
        assert stop.value.code == status, run.err
        if status:
            assert (out, len(run.err.splitlines())) == ("", 1)
            assert contents() == before
        return run.err if status else out

    return run
