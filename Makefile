# Each target makes the environment in .venv if it is missing or out of date.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint label test-label

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/anatomark demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# An environment of its own for `anatomark serve`: MONAI Label's declared dependencies give a server that cannot start.
label: .venv-label/installed

.venv-label/installed: pyproject.toml constraints.txt scripts/label_requirements.txt
	$(PYTHON) -m venv .venv-label
	.venv-label/bin/python -m pip install --quiet --constraint constraints.txt --editable . -r scripts/label_requirements.txt
	.venv-label/bin/python -m pip install --quiet --no-deps monailabel==0.8.5 pydicom-seg==0.4.1
	touch $@

test-label: label
	.venv-label/bin/python -m pip install --quiet --no-warn-conflicts pytest hypothesis
	OMP_NUM_THREADS=1 .venv-label/bin/python -m pytest tests/test_serve.py
