PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: compare test lint voice results bench notebooks check-notebooks

compare: $(INSTALLED)
	$(BIN)/firstflight compare

test: $(INSTALLED)
	$(BIN)/pytest -n auto

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

voice: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[voice]"

results: voice
	rm -rf results/paper
	$(BIN)/firstflight reproduce --out results/paper
	$(BIN)/python -m experiments.report
	$(BIN)/jupyter-execute --inplace notebooks/*.ipynb

notebooks: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[notebooks]"
	$(BIN)/jupyter lab notebooks

check-notebooks: $(INSTALLED)
	$(BIN)/jupyter-execute notebooks/*.ipynb

bench: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python -m benchmarks.bulk
	$(BIN)/python -m benchmarks.secure
	$(BIN)/python -m benchmarks.mctiny
	$(BIN)/python -m benchmarks.page
	$(BIN)/python -m benchmarks.workloads
	$(BIN)/python -m benchmarks.live
	$(BIN)/python -m benchmarks.crowd
	$(BIN)/python -m benchmarks.workers
	$(BIN)/python -m benchmarks.dos
	$(BIN)/python -m benchmarks.sweep_check
	$(BIN)/python -m benchmarks.private_apis

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
