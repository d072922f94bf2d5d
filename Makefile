PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo lint pytest test bench swap lowest

demo: $(VENV)/.base
	$(BIN)/fitline fit examples/houses.csv --auto

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Many tests start processes, each of which would compile its libraries anew if no bytecode were kept.
unexport PYTHONDONTWRITEBYTECODE
pytest: $(VENV)/.test
	$(BIN)/pytest -q -n 2 --dist loadfile

test: lint pytest

# `make bench NAMES="files checks"` runs others, and NAMES=all runs every one.
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(NAMES)

# scikit-learn's own tests, on fitline's classes of the same names.
swap: $(VENV)/.test
	$(BIN)/python -m benchmarks.swap

# The tests again, with each dependency at the lower bound that pyproject.toml states.
lowest:
	$(PYTHON) -m venv $(VENV)-lowest
	sed -n '/^dependencies = /,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml > $(VENV)-lowest/bounds.txt
	sed -n 's/^\(dask\|cuda\) = \["\([a-z-]*\).*>=\(.*\)"\]/\2==\3/p' pyproject.toml >> $(VENV)-lowest/bounds.txt
	$(VENV)-lowest/bin/pip install -q -r $(VENV)-lowest/bounds.txt -e ".[test]"
	$(VENV)-lowest/bin/pytest -q -n 2 --dist loadfile

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: EXTRA :=
$(VENV)/.test: EXTRA := [test]
$(VENV)/.test: FLAGS := --no-compile  # most of the peers' modules are never imported
$(VENV)/.bench: EXTRA := [bench]
$(VENV)/.base $(VENV)/.test $(VENV)/.bench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q $(FLAGS) -e ".$(EXTRA)"
	$(BIN)/python -m compileall -q src
	touch $@
