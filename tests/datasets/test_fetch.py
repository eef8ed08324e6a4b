import gzip
import hashlib
import io
import tarfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from akt_pmil import datasets
from akt_pmil.datasets import DataNotAvailable, _download, _fetch

FILES = {"toy/a.txt": b"first" * 1000, "toy/deep/b c.txt": b"second" * 1000}
ORIGIN = {"prefix": "toy/", "repository": "a/b", "commit": "c0ffee", "path": "data/"}


def held(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def registry(tmp_path, cache, monkeypatch):
    lines = (f"{hashlib.sha256(data).hexdigest()} {name}\n" for name, data in FILES.items())
    (tmp_path / "registry.gz").write_bytes(gzip.compress("".join(lines).encode()))
    monkeypatch.setattr(_fetch, "REGISTRY", tmp_path / "registry.gz")


@pytest.fixture
def server(registry, monkeypatch):
    state = SimpleNamespace(files=dict(FILES), requests=[], promised={}, refusals={}, waits=[])
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=state.waits.append))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = unquote(self.path[1:])
            state.requests.append(name)
            if state.refusals.get(name):
                status, wait = state.refusals[name].pop(0)
                self.send_response(status)
                if wait:
                    self.send_header("Retry-After", wait)
                return self.end_headers()
            if name not in state.files:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", state.promised.get(name, len(state.files[name])))
            self.end_headers()
            self.wfile.write(state.files[name])

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        state.url = f"http://127.0.0.1:{httpd.server_port}/"
        monkeypatch.setenv("AKT_PMIL_MIRROR", state.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        httpd.shutdown()


@pytest.fixture
def github(server, monkeypatch):
    """The server in GitHub's place, with the files both singly and in an archive."""
    monkeypatch.delenv("AKT_PMIL_MIRROR")
    monkeypatch.setattr(_download, "ORIGINS", [ORIGIN])
    monkeypatch.setattr(_download, "FILE_URL", server.url)
    monkeypatch.setattr(_download, "ARCHIVE_URL", server.url + "{commit}.tar.gz")
    monkeypatch.setattr(_download, "MIN_FILES_FOR_ARCHIVE", 2)
    server.files = {name.replace("toy/", "data/"): content for name, content in FILES.items()}
    server.files["c0ffee.tar.gz"] = archive({"README": b"not wanted", **server.files})
    return server


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(f"b-c0ffee/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@pytest.fixture
def local(registry, tmp_path, monkeypatch):
    folder = tmp_path / "mirror"
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    monkeypatch.setenv("AKT_PMIL_MIRROR", str(folder))
    return folder


def test_files_are_downloaded_once_with_progress(server, cache, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert held(_fetch.fetch("toy/", download=True)) == FILES
    assert "2/2" in capsys.readouterr().err
    assert _fetch.fetch("toy/", download=True) == _fetch.fetch("toy/", download=False) == cache
    assert sorted(server.requests) == list(FILES)


def test_nothing_is_requested_unless_asked(server, cache):
    with pytest.raises(DataNotAvailable, match=r"python data_scripts/toy\.py"):
        _fetch.fetch("toy/", download=False)
    assert server.requests == []


@pytest.mark.parametrize("fault", ["altered", "short", "cut off", "absent"])
def test_a_bad_download_leaves_no_entry_and_the_next_resumes(server, cache, fault):
    name = "toy/deep/b c.txt"
    server.files[name] = FILES[name].upper() if fault == "altered" else FILES[name][:100]
    if fault == "cut off":
        server.promised[name] = len(FILES[name])
    if fault == "absent":
        del server.files[name]
    with pytest.raises(OSError, match=r"(refused|could not fetch) http.*b%20c\.txt"):
        _fetch.fetch("toy/", download=True)
    assert held(cache) == {"toy/a.txt": FILES["toy/a.txt"]}

    server.files, server.requests = FILES, []
    server.promised.clear()
    assert held(_fetch.fetch("toy/", download=True)) == FILES
    assert server.requests == [name]


def test_a_busy_server_is_waited_for(server):
    server.refusals = {"toy/a.txt": [(429, 7), (503, None), (503, None), (429, 86_400)]}
    assert held(_fetch.fetch("toy/", download=True)) == FILES
    assert server.waits == [7, 0.5, 1, 60]


@pytest.mark.parametrize(("refusal", "longest"), [((503, None), 60), ((429, 86_400), 480)])
def test_a_server_that_never_recovers_is_given_up_and_the_next_run_resumes(
    server, cache, refusal, longest
):
    name = "toy/deep/b c.txt"
    server.refusals = {name: [refusal] * 100}
    with pytest.raises(OSError, match=rf"could not fetch .*run again to resume.*{refusal[0]}"):
        _fetch.fetch("toy/", download=True)
    assert 30 < sum(server.waits) <= longest
    server.refusals, server.requests = {}, []
    assert held(_fetch.fetch("toy/", download=True)) == FILES
    assert server.requests == [name]


def test_many_files_come_in_one_request(github):
    github.refusals = {"c0ffee.tar.gz": [(429, 1)]}
    assert held(_fetch.fetch("toy/", download=True)) == FILES
    assert github.requests == ["c0ffee.tar.gz"] * 2


def test_two_folders_of_one_repository_come_in_one_request(github, monkeypatch):
    deep = ORIGIN | {"prefix": "toy/deep/", "path": "data/deep/"}
    monkeypatch.setattr(_download, "ORIGINS", [deep, ORIGIN])
    assert held(_fetch.fetch("toy/", download=True)) == FILES
    assert github.requests == ["c0ffee.tar.gz"]


@pytest.mark.parametrize(("status", "advice"), [(429, "wait an hour"), (404, "AKT_PMIL_MIRROR")])
def test_a_refusal_gets_advice_that_can_work(server, status, advice):
    server.refusals = {"toy/a.txt": [(status, None)] * 100}
    with pytest.raises(DataNotAvailable, match=advice):
        _fetch.fetch("toy/", download=True)


@pytest.mark.parametrize(
    "load",
    [
        lambda: datasets.load_tcga("lung", download=True),
        lambda: _fetch.fetch(("mirflickr/train/", "mirflickr/test/"), download=True),
    ],
)
def test_slides_and_photos_are_sought_in_one_archive(load, cache, monkeypatch):
    asked = []

    def no_archive(session, url, names):
        asked.append(len(names))
        raise InterruptedError

    monkeypatch.delenv("AKT_PMIL_MIRROR", raising=False)
    monkeypatch.setattr(_download, "_from_archive", no_archive)
    with pytest.raises(InterruptedError):
        load()
    assert asked in ([2_849], [15_677])


@pytest.mark.parametrize("fault", ["altered", "absent", "too far in"])
def test_a_file_that_the_archive_does_not_give_is_requested_singly(github, fault, monkeypatch):
    files = {"data/a.txt": FILES["toy/a.txt"], "data/deep/b c.txt": b"altered"}
    if fault == "too far in":
        monkeypatch.setattr(_download, "MAX_ARCHIVE_BYTES", 8000)
    else:
        files = files if fault == "altered" else {"data/a.txt": FILES["toy/a.txt"]}
        github.files["c0ffee.tar.gz"] = archive(files)
    assert held(_fetch.fetch("toy/", download=True)) == FILES
    assert github.requests == ["c0ffee.tar.gz", "data/deep/b c.txt"]


@pytest.mark.parametrize("fault", ["cut off", "absent"])
def test_without_the_archive_the_files_come_singly(github, fault):
    whole = github.files.pop("c0ffee.tar.gz")
    if fault == "cut off":
        github.files["c0ffee.tar.gz"], github.promised["c0ffee.tar.gz"] = whole[:60], len(whole)
    assert held(_fetch.fetch("toy/", download=True)) == FILES


@pytest.mark.parametrize("length_is_promised", [True, False])
def test_a_body_that_is_cut_short_once_is_requested_again(server, length_is_promised):
    name = "toy/a.txt"

    class CutOnce(dict):
        def __getitem__(self, key):
            first_time = key == name and server.requests.count(name) == 1
            return FILES[key][:100] if first_time else FILES[key]

    server.files = CutOnce(FILES)
    if length_is_promised:
        server.promised[name] = len(FILES[name])
    assert held(_fetch.fetch("toy/", download=True)) == FILES
    assert server.requests.count(name) == 2


def test_a_damaged_cache_entry_is_named_then_replaced(server, cache):
    _fetch.fetch("toy/", download=True)
    (cache / "toy/a.txt").write_text("edited")
    with pytest.raises(DataNotAvailable, match=r"a\.txt is missing or damaged"):
        _fetch.fetch("toy/", download=False)
    assert held(_fetch.fetch("toy/", download=True)) == FILES


def test_a_local_mirror_is_read_in_place_or_copied(local, cache):
    assert _fetch.fetch("toy/", download=False) == local
    assert not cache.exists()
    assert _fetch.fetch("toy/", download=True) == cache
    assert held(cache) == held(local) == FILES


@pytest.mark.parametrize("download", [False, True])
def test_an_altered_local_mirror_is_refused(local, cache, download):
    (local / "toy/a.txt").write_text("edited")
    with pytest.raises(OSError, match=r"a\.txt.*(damaged|altered)"):
        _fetch.fetch("toy/", download)
    assert "toy/a.txt" not in held(cache)


LOADERS = {
    name: getattr(datasets, f"load_{name}")
    for name in ("nuswide", "corel5k", "div400", "mirflickr", "cifar10n", "nuswide_photos")
} | {
    "birds": datasets.load_birds,
    "tcga": lambda: datasets.load_tcga("lung"),
    "repertoires": lambda: datasets.load_repertoires("thca"),
    "newsgroups": lambda: datasets.load_benchmark("sci_space"),
}


@pytest.mark.parametrize("name", LOADERS)
def test_a_missing_data_set_names_a_script_that_exists(name, cache, monkeypatch, pytestconfig):
    monkeypatch.delenv("AKT_PMIL_MIRROR", raising=False)
    with pytest.raises(DataNotAvailable, match=f"data_scripts/{name}.py"):
        LOADERS[name]()
    assert (pytestconfig.rootpath / f"data_scripts/{name}.py").is_file()


def test_every_registered_file_has_an_address_at_a_fixed_commit():
    addresses = [_download._address(name, None) for name in _fetch.checksums("")]
    assert len(set(addresses)) == len(addresses) > 19_000
    assert all(len(url.split("/")[5]) == 40 and " " not in url for url in addresses)
