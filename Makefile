PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup test lint demo constraints

setup: .venv/.ready

# pip installs torch, as it can take a CPU build that is on the machine already; uv is quicker
# at the rest. Debian's python3 comes without pip, which then has to be fetched.
.venv/.ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tracemill needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv --without-pip .venv
	$(BIN)/python -m ensurepip --default-pip >/dev/null 2>&1 || { \
	  $(BIN)/python -c 'import urllib.request as r; r.urlretrieve("https://bootstrap.pypa.io/get-pip.py", ".venv/get-pip.py")' && \
	  $(BIN)/python .venv/get-pip.py --quiet; }
	$(BIN)/python -m pip install --quiet --constraint constraints.txt torch uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[dev,hub,local]'
	$(BIN)/python -m compileall -q -j0 .venv/lib engine environments filters teachers tracemill >/dev/null || true
	touch $@

test: setup
	$(BIN)/pytest -n auto --maxprocesses 4

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: setup
	$(BIN)/python examples/demo.py runs/demo

# Pin the development versions to what is installed.
constraints:
	$(BIN)/uv pip freeze --quiet --python $(BIN)/python --exclude-editable \
	  | sed -E 's/^torch @ .*torch-([0-9.]+).*/torch==\1/; s/\+cpu$$//' | grep -vE '^(pip|setuptools)=' > constraints.txt
