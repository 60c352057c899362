# `make demo` and `make test` need only the Python that .python-version names; they set up .venv themselves.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-quick lint bench pictures

demo: .venv/has-test
	$(BIN)/cellnet compile examples/digits.cellnet -o net.xlsx
	$(BIN)/cellnet recalc net.xlsx --input examples/digit.png
	$(BIN)/cellnet verify net.xlsx

test: .venv/has-test
	$(PYTEST)

test-quick: .venv/has-test
	$(PYTEST) -m "not slow"

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench
	$(BIN)/python benchmarks/run.py

pictures: .venv/has-test
	$(BIN)/python docs/render.py

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.PRECIOUS: .venv/has-%
.venv/has-%: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
