PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
SAFETY := controller/guard.py,controller/limits.py,controller/coasting.py,controller/supervisor.py
SAFETY := $(SAFETY),controller/joint_watch.py,controller/stopping.py,controller/loop.py
SAFETY := $(SAFETY),controller/collision.py,controller/drivers/bus.py,controller/drivers/bus_tuning.py
SAFETY := $(SAFETY),firmware/core.py,firmware/calibration.py,firmware/joint.py,firmware/protocol.py
SAFETY_TESTS := guard supervisor coasting collision loop stopping bus soft_servos fault_matrix park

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
	$(BIN)/coverage run --branch --include "$(SAFETY)" -m pytest --quiet -m "not slow" \
		$(SAFETY_TESTS:%=tests/test_%.py) tests/test_firmware*.py
	$(BIN)/coverage report --show-missing --fail-under 100

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.with-bench
	$(BIN)/python benchmarks/bench.py

# The commands that made policies/pretrained.
policies: .venv/.with-all
	set -e; runs=$$(mktemp -d); for arm in desk7 iiwa panda so101; do \
		$(BIN)/armlet train --arm $$arm --seed 0 --steps 4000000 --out $$runs/$$arm; \
		cp $$runs/$$arm/policy.onnx policies/pretrained/$$arm.onnx; \
	done
