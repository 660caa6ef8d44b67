PYTHON ?= python3
BIN := .venv/bin

.PHONY: report test snapshots docs lock install pango

report: install
	$(BIN)/leastwise run data/penguins.toml

test: install
	$(BIN)/tox

snapshots: install
	REFRESH_SNAPSHOTS=1 $(BIN)/tox exec -- pytest tests/report/test_snapshots.py

# Regenerates docs/settings.md, and the output that the guides show.
docs: install
	REFRESH_SNAPSHOTS=1 $(BIN)/tox exec -- pytest tests/docs

# Pins the latest release of each library that the tests install.
lock: install
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --upgrade --universal --no-annotate --custom-compile-command "make lock" \
		--extra test --group dev --output-file requirements.lock pyproject.toml

install: .venv/installed pango

.venv/installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Leastwise needs Python 3.15 or newer: make PYTHON=python3.15")'
	$(PYTHON) -m venv --clear .venv || { .ci/apt-install python3-venv && $(PYTHON) -m venv --clear .venv; }
	$(BIN)/pip install --quiet --constraint requirements.lock --build-constraint requirements.lock --editable . tox
	touch $@

# WeasyPrint lays out the PDF with Pango and subsets its fonts with HarfBuzz-Subset. pip can install neither.
pango: .venv/installed
	@$(BIN)/python -c 'import ctypes.util, sys, weasyprint; sys.exit(not ctypes.util.find_library("harfbuzz-subset"))' >/dev/null 2>&1 \
	|| { command -v brew >/dev/null && brew install pango harfbuzz; } \
	|| .ci/apt-install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0
