PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: install demo test lint check-wheel

install: .venv/installed

demo: .venv/installed
	$(BIN)/cdrec demo

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n logical --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

check-wheel: | $(BIN)/pip
	rm -rf build dist
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .
	.ci/check-install $(PYTHON) "$(TORCH)" "$$PWD"/dist/*.whl

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info[:2] <= (3, 12) else \
	"cdrec needs Python 3.11 or 3.12, as DGL has no newer build, but this is %d.%d. Try: make $(MAKECMDGOALS) PYTHON=python3.12" % sys.version_info[:2])'
	$(PYTHON) -m venv .venv

# torch goes first, so that the tested version is chosen and not the newest.
.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install "$(TORCH)"
	$(BIN)/pip install -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -e ".[dev]"
	touch $@
