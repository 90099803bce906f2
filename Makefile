PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo.h5

.PHONY: demo test lint bench reference

demo: $(VENV)/has-core
	mkdir -p build
	$(BIN)/cbir index sample_db/images -i $(DEMO) -d blend -d hsv166 -d ratio -d layout
	$(BIN)/cbir query sample_db/images/100.jpg -i $(DEMO) -k 5 --html build/demo.html
	$(BIN)/cbir eval -g sample_db/groundtruth.txt -i $(DEMO) -k 1,5,9

test: $(VENV)/has-test
	$(BIN)/python -m pytest

lint: $(VENV)/has-ci
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(SUITES)

reference: $(VENV)/has-bench
	mkdir -p build
	$(BIN)/python -m benchmarks.reference > build/methods.md
	mv build/methods.md docs/methods.md

$(VENV)/has-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter core,$*),,[$*])'
	touch $@
