PYTHON ?= python3
WHEEL_PYTHON ?= $(PYTHON)
BIN := .venv/bin

.PHONY: install demo test lint check-wheel

install: .venv/installed

demo: .venv/installed
	$(BIN)/cdrec demo

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n logical --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel: | $(BIN)/pip
	rm -rf build dist
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .
	.ci/check-install $(WHEEL_PYTHON) "$$PWD"/dist/*.whl

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 14) else \
	"cdrec needs Python 3.14 or newer, but this is %d.%d. Try: make $(MAKECMDGOALS) PYTHON=python3.14" % sys.version_info[:2])'
	$(PYTHON) -m venv .venv

# doctor fetches DGL, and tries it.
.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	$(BIN)/cdrec doctor
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -e ".[dev]"
	touch $@
