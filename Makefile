PYTHON ?= python3.14
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test test-slow lint setup

demo: $(READY)
	mkdir -p build
	$(BIN)/keras-mvn train examples/tickets.csv -o build/tickets.keras $(OPTIONS)
	$(BIN)/keras-mvn evaluate build/tickets.keras examples/tickets_test.csv
	$(BIN)/keras-mvn predict build/tickets.keras examples/new_tickets.csv

test: $(READY)
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile -m 'not slow'

test-slow: $(READY)
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
