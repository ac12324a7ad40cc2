PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
SAFETY := controller/safety/*,controller/loop.py,controller/geometry/collision.py
SAFETY := $(SAFETY),controller/drivers/bus/arm.py,controller/drivers/bus/tuning.py
SAFETY := $(SAFETY),firmware/core.py,firmware/calibration.py,firmware/joint.py,firmware/protocol.py
SAFETY_TESTS := tests/controller/safety tests/controller/geometry tests/controller/drivers
SAFETY_TESTS += tests/controller/test_loop.py tests/contract/test_fault_matrix.py tests/firmware
SAFETY_TESTS += tests/app/bringup/test_park.py tests/controller/motion/test_reacher.py

.PHONY: demo test test-slow coverage lint bench policies

# Each stamp installs one extra, and again whenever the dependencies change.
.venv/.with-%: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable ".[$*]"
	touch $@
.PRECIOUS: .venv/.with-%

demo: .venv/.with-all
	$(BIN)/armlet demo

test: .venv/.with-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m "not slow"

test-slow: .venv/.with-dev
	$(BIN)/pytest -m slow

# Every branch of the code that keeps the arm safe must be tested.
coverage: .venv/.with-dev
	$(BIN)/coverage run --branch --include "$(SAFETY)" -m pytest --quiet -m "not slow" $(SAFETY_TESTS)
	$(BIN)/coverage report --show-missing --fail-under 100

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.with-bench
	$(BIN)/python benchmarks/bench.py

# Trains each shipped policy again, with the settings beside it. Threads change the rounding.
policies: export OMP_NUM_THREADS = 1
policies: export OPENBLAS_NUM_THREADS = 1
policies: .venv/.with-all
	set -e; runs=$$(mktemp -d); for settings in policies/pretrained/*.toml; do \
		arm=$$(basename $$settings .toml); \
		$(BIN)/armlet train --settings $$settings --out $$runs/$$arm; \
		cp $$runs/$$arm/policy.onnx policies/pretrained/$$arm.onnx; \
	done
