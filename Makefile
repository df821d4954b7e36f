# Each target makes its environment if that is missing or out of date. `make UV=uv ...` installs with uv in place of pip.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Without cached bytecode, each process that a test starts would compile torch again.
unexport PYTHONDONTWRITEBYTECODE
# uv would otherwise take an older torch in order to keep the old setuptools of a new environment.
uv_install = $(UV) pip install --upgrade-package setuptools
install_into = $(if $(UV),$(uv_install) --python $(1)/bin/python,$(1)/bin/python -m pip install) --quiet

.PHONY: install install-dev demo test lint label test-label

install: .venv/installed

install-dev: .venv/installed-dev

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(call install_into,.venv) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(call install_into,.venv) --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/anatomark demo

# Only the checks of the page's JavaScript need Node.
node_modules/.package-lock.json: package-lock.json
	npm ci --silent

test: install-dev
	npm test --silent
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install-dev node_modules/.package-lock.json
	npm run lint --silent
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# An environment of its own for `anatomark serve`: MONAI Label's declared dependencies give a server that cannot start.
label: .venv-label/installed

.venv-label/installed: pyproject.toml scripts/label_requirements.txt
	$(PYTHON) -m venv .venv-label
	$(call install_into,.venv-label) --editable . -r scripts/label_requirements.txt
	$(call install_into,.venv-label) --no-deps monailabel==0.8.5 pydicom-seg==0.4.1
	touch $@

test-label: label
	$(call install_into,.venv-label) pytest hypothesis
	OMP_NUM_THREADS=1 .venv-label/bin/python -m pytest tests/test_serve.py
