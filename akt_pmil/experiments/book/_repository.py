"""Where the book's source lives, and the links, commands and citation that follow from that."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urljoin

import nbformat
import yaml

from akt_pmil._runner import book_root

# An address such as https://host/path, ssh://git@host:22/path.git or git@host:path.git.
_REMOTE = re.compile(
    r"(?:(?P<web>https?)://(?:[^/]*@)?(?P<server>[\w.:-]+)/"
    r"|(?:ssh|git)://(?:[^/]*@)?(?P<host>[\w.-]+)(?::\d+)?/|[\w.-]+@(?P<short>[\w.-]+):/?)"
    r"(?P<path>[\w.~/-]+?)(?:\.git)?/?"
)
_BINDER, _COLAB = "https://mybinder.org/v2", "https://colab.research.google.com/github"
_LINK = re.compile(r"(?<=\]\()[^)#][^)]*")  # the address of a link in Markdown
_INSTALL = """# This installs akt-pmil if it is missing, as on Colab.
# If an import then fails, restart the session and run all cells again.
from importlib.util import find_spec

if not find_spec("akt_pmil"):
    %pip install --quiet "akt-pmil[notebooks] @ git+{url}.git@{commit}\""""


@dataclass(frozen=True)
class Repository:
    """A repository's address on the web, and the commit that the book is built from."""

    url: str
    commit: str

    def links(self, file: str) -> dict[str, str]:
        """Say where to read a page's file and, if it is a notebook, where to run it."""
        on_github = self.url.startswith("https://github.com/")
        name = self.url.removeprefix("https://github.com/")
        links = {"Source": f"{self.url}/blob/{self.commit}/{file}" if on_github else self.url}
        if file.endswith(".ipynb"):
            source = f"gh/{name}" if on_github else f"git/{quote(f'{self.url}.git', safe='')}"
            links["Binder"] = f"{_BINDER}/{source}/{self.commit}?urlpath=lab/tree/{file}"
            if on_github:  # Colab reads only from there. The workflow fills this branch.
                links["Colab"] = f"{_COLAB}/{name}/blob/colab/{Path(file).name}"
        return links

    def make_standalone(self, chapter: Path) -> None:
        """Make a copy of a chapter install the package, and link into the repository."""
        notebook = nbformat.read(chapter, as_version=4)
        folder = f"{self.url}/blob/{self.commit}/book/chapters/"
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = _LINK.sub(lambda link: urljoin(folder, link[0]), cell.source)
        code = _INSTALL.format(url=self.url, commit=self.commit)
        notebook.cells.insert(1, nbformat.v4.new_code_cell(code, id="install"))
        nbformat.write(notebook, chapter)


def find_repository() -> Repository | None:
    """Take the address from $AKT_PMIL_REPOSITORY, from GitHub Actions, or from git's remote.

    A user name or password in it is left out. A remote that is a local folder gives no address.
    """
    given = os.environ.get("AKT_PMIL_REPOSITORY")
    if given is None and (name := os.environ.get("GITHUB_REPOSITORY")):
        given = f"{os.environ.get('GITHUB_SERVER_URL', 'https://github.com')}/{name}"
    parts = _REMOTE.fullmatch(_git("config", "remote.origin.url") if given is None else given)
    if not parts:
        if given:
            raise ValueError("AKT_PMIL_REPOSITORY must look like https://HOST/OWNER/NAME")
        return None
    server = parts["server"] or parts["host"] or parts["short"]
    url = f"{parts['web'] or 'https'}://{server}/{parts['path']}"
    return Repository(url, _git("rev-parse", "--verify", "HEAD") or "HEAD")


def _git(*arguments: str) -> str:
    if not (book_root() / ".git").exists():  # An installed copy may lie in another's repository.
        return ""
    done = subprocess.run(["git", *arguments], cwd=book_root(), capture_output=True, text=True)
    return "" if done.returncode else done.stdout.strip()


def clone_command(repository: Repository | None) -> str:
    if not repository:
        return ""
    commands = f"git clone {repository.url}.git akt-pmil\ncd akt-pmil"
    return f"The code is at <{repository.url}>.\n\n```bash\n{commands}\n```"


def citation(repository: Repository | None) -> str:
    """Write CITATION.cff as a BibTeX entry, in Markdown."""
    facts = yaml.safe_load((book_root() / "CITATION.cff").read_bytes())
    person, group = "{family-names}, {given-names}", "{{{name}}}"
    authors = [(group if "name" in each else person).format_map(each) for each in facts["authors"]]
    fields = {
        "title": f"{{{facts['title']}}}",
        "author": " and ".join(authors),
        "year": str(facts.get("date-released", ""))[:4],
        "note": f"Version {facts['version']}",
        "doi": facts.get("doi"),
        "url": repository and repository.url,
    }
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
    return f"```bibtex\n@misc{{akt-pmil,\n{lines}}}\n```"
