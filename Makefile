PYTHON ?= python3
BIN := .venv/bin
export ORT_DISABLE_TELEMETRY := 1
# Tests start the daemon hundreds of times, and it would compile itself anew each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint benchmarks

demo: .venv/demo
	$(BIN)/aqgate demo

# Most tests wait for real processes, so more workers than cores pay off.
test: .venv/dev
	$(BIN)/pytest --numprocesses 4 --dist worksteal $(PYTEST_ARGS)

# Under a minute: no real processes, and nothing marked slow.
quick: .venv/dev
	$(BIN)/pytest --numprocesses auto --dist worksteal --ignore tests/e2e -m "not slow" $(PYTEST_ARGS)

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

benchmarks: .venv/dev
	set -e; for script in $(filter-out benchmarks/colocations.py benchmarks/public_data.py benchmarks/plain_gateway.py,$(wildcard benchmarks/*.py)); do \
		echo "== $$script"; PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m benchmarks.$$(basename $$script .py); done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/demo .venv/dev: .venv/%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
