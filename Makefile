BIN := .venv/bin
# The tests of one file share fixtures, so they stay in one process.
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
PYTHON_VERSION := $(shell cat .python-version)
VENV_VERSION := $(shell $(BIN)/python -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2> /dev/null)

.PHONY: setup venv demo test test-quick test-postgresql test-servers lint messages screenshots

setup: .venv/installed

# Create .venv if it is missing, broken or from another Python version.
ifneq ($(VENV_VERSION),$(PYTHON_VERSION))
.venv/installed: venv
endif

venv:
	@python=$$(deploy/find-python $(PYTHON_VERSION)) && echo "Creating .venv with $$python" && \
	"$$python" -m venv --clear .venv

# uv is faster, but ignores pip's configuration (such as a mirror), so pip is the fallback.
.venv/installed: requirements.txt requirements-dev.txt pyproject.toml
	@echo "Installing CogReview and its dependencies into .venv"
	@(command -v uv > /dev/null && UV_SYSTEM_CERTS=1 uv pip install --quiet --python .venv --editable '.[dev]') || \
	($(BIN)/python -m ensurepip > /dev/null && $(BIN)/python -m pip install --quiet --editable '.[dev]')
	@touch $@

demo: setup
	$(BIN)/cogreview demo

test: setup
	$(BIN)/pytest $(PARALLEL) --durations 10 --ignore tests/deploy

test-quick: setup
	$(BIN)/pytest $(PARALLEL) --ignore tests/deploy --ignore tests/browser --ignore tests/stress -m "not slow"

# Start PostgreSQL and Redis, and run tests/reviewapp and tests/deploy against them.
test-servers: setup
	$(BIN)/python -m tests.services $(BIN)/pytest --durations 10 tests/reviewapp tests/deploy

test-postgresql: setup
	$(BIN)/python -m tests.services $(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/djlint templates --check
	$(BIN)/mypy
	$(BIN)/lint-imports

messages: setup
	$(BIN)/python tools/messages.py

screenshots: setup
	SCREENSHOTS=docs/images $(BIN)/pytest tests/browser/test_demo.py
