# `make demo` and `make test` set up all that they need. PYTHON picks the interpreter.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP_INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST = $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
# The tests that download nothing, and compile few models.
QUICK = $(addprefix tests/, study continual/test_methods.py methods retrieval analysis data fingerprint report \
	store training transforms test_docstrings.py test_faults.py test_memory.py test_metrics.py)

.PHONY: install demo lint docs quick test wheel

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and "lljax needs Python 3.11 to 3.13: make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) '.[serve]'
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(PIP_INSTALL) '.[dev]'
	$(PIP_INSTALL) '.[tpu]' || echo 'The TPU compiler could not be installed, so its tests will be skipped.'
	touch $@

demo: install
	$(BIN)/python -m lljax.train --gin_file=dsi_pp_demo.gin

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-dev
	$(BIN)/mkdocs build

quick: lint
	HF_HUB_OFFLINE=1 $(PYTEST) -m 'not slow' $(QUICK)

test: lint docs
	$(BIN)/python -m compileall -q lljax  # For the processes that tests start.
	$(PYTEST)

wheel: $(VENV)/installed-dev
	$(BIN)/python -m build --wheel
	$(BIN)/python -m build --wheel --outdir dist slim
