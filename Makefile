# Inside the conda environment of environment.yml, its Python is used. Anywhere else, the first
# target that needs .venv creates it.
PYTHON ?= python3
OUT ?= .
NOTEBOOKS ?=

ifneq ($(and $(CONDA_PREFIX),$(wildcard $(CONDA_PREFIX)/bin/akt-pmil)),)
BIN := $(CONDA_PREFIX)/bin
else
BIN := $(CURDIR)/.venv/bin
INSTALLED := .venv/installed
endif
export PATH := $(BIN):$(PATH)
RUN := "$(BIN)/python" -m

.PHONY: book test test-runner lint chapters publish install

book: install
	$(RUN) akt_pmil reproduce $(NOTEBOOKS) --out "$(OUT)"

test test-runner: export OMP_NUM_THREADS := 1
test test-runner: export OPENBLAS_NUM_THREADS := 1
test: install
	$(RUN) pytest
	$(RUN) pytest --nbval --nbval-current-env book/chapters

# Kills, resumes and publishes toy runs, on local workers and on Dask.
test-runner: install
	$(RUN) pytest -m slow tests/experiments

lint: install
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy

# For maintainers: the only targets that change tracked files.
chapters: install
	$(RUN) akt_pmil reproduce $(NOTEBOOKS) --out "$(OUT)" --no-build
	$(RUN) akt_pmil.experiments.book._publish "$(OUT)" chapters

publish: install
	$(RUN) akt_pmil.experiments.book._publish "$(OUT)" results chapters

install: $(INSTALLED)

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "akt-pmil needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
