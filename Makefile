PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo.h5

.PHONY: demo test test-oldest lint bench reference

demo: $(VENV)/has-core
	mkdir -p build
	$(BIN)/cbir index sample_db/images -i $(DEMO) -d blend -d hsv166 -d ratio -d layout -d keypoints
	$(BIN)/cbir query sample_db/images/100.jpg -i $(DEMO) -k 5 --html build/demo.html
	$(BIN)/cbir match sample_db/images/200.jpg --region 25%,25%,50%,50% -i $(DEMO) -k 5 --html build/match.html
	$(BIN)/cbir eval -g sample_db/groundtruth.txt -i $(DEMO) -k 1,5,9

# The tests start cbir many times, and idle BLAS threads would spin on the cores that other tests need.
test: $(VENV)/has-test
	$(BIN)/python -m compileall -q cbir
	OPENBLAS_THREAD_TIMEOUT=4 OMP_WAIT_POLICY=passive \
		$(BIN)/python -m pytest --numprocesses logical --maxprocesses 8 --dist loadfile

# The tests, with each dependency at the lowest version that pyproject.toml allows.
test-oldest: $(VENV)/has-core
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/oldest
	$(BIN)/uv pip install --quiet --python build/oldest --resolution lowest-direct --only-binary :all: \
		--requirements pyproject.toml --extra neural --extra test
	$(BIN)/uv pip install --quiet --python build/oldest --no-deps --editable .
	build/oldest/bin/python -m pytest

lint: $(VENV)/has-ci
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(SUITES)

reference: $(VENV)/has-test
	$(BIN)/python docs/commands.py
	$(BIN)/python -m benchmarks.reference

$(VENV)/has-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter core,$*),,[$*])'
	touch $@
