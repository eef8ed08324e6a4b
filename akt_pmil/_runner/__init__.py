"""The runner: computing, saving and comparing the cells of an experiment. Internal."""

from akt_pmil._runner._agreement import score_check
from akt_pmil._runner._cells import Attached, Cell, Experiment, Row, attach, grid, seed
from akt_pmil._runner._report import Report, read_reports, summary
from akt_pmil._runner._runner import is_published, run
from akt_pmil._runner._settings import Folder, Settings, book_root, run_options
from akt_pmil._runner._store import published_file, read_record, read_rows, write_rows
from akt_pmil._runner._workers import check_scheduler
