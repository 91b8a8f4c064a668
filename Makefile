PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo docs test test-oldest lint interface

install: .venv/installed

# An editable install holds a copy of the atlas, so a changed atlas needs a new install.
.venv/installed: pyproject.toml $(wildcard atlases/*/*)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --editable ".[dev]"
	$(BIN)/python -m compileall -q fastebm_neuro
	touch $@

demo: install
	$(BIN)/fastebm-neuro-demo demo

# Any warning fails the build. The site is build/site/index.html.
docs: install
	rm -rf build/site build/doctrees
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir docs --doctree-dir build/doctrees . build/site

test: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

test-oldest: install
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip install --quiet --python .venv/oldest --resolution lowest-direct --compile-bytecode --editable ".[test]"
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/oldest/bin/pytest --quiet --numprocesses 2 --dist worksteal

interface: install
	$(BIN)/python -m tests.support.interface

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
