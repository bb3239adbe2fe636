PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick-test lint setup benchmark-setup

demo: setup
	$(BIN)/pu-spark demo

test: setup
	$(BIN)/pytest

quick-test: setup
	$(BIN)/pytest -m "not spark"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

benchmark-setup: setup
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[benchmarks]"

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "pu_spark needs Python 3.11 or later. Name one: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[dev]"
	touch $@
