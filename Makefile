PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: compare test lint voice results bench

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
	$(BIN)/firstflight run linux-tcp --out results/paper/linux-tcp
	$(BIN)/firstflight reproduce --out results/paper

bench: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python -m benchmarks.bulk
	$(BIN)/python -m benchmarks.secure

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
