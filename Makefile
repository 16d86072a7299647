# Needs only Python 3.11 or later, make and a C++20 compiler. Choose the Python with `make PYTHON=...`.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --compile-bytecode --python $(BIN)/python
CPP_SOURCES := cpp_ext/CMakeLists.txt $(shell find cpp_ext/src)

.PHONY: setup demo test lint clean

setup: .venv/.installed

demo: setup
	@$(BIN)/forven demo

test: setup .venv/.test-tools
	$(BIN)/pytest

lint: setup .venv/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv build dist

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one with make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "uv>=0.9,<1"

# The build fetches CMake and Ninja for itself where the machine has none.
.venv/.installed: pyproject.toml $(CPP_SOURCES) | $(BIN)/uv
	$(INSTALL) --reinstall-package forven-actors --editable .
	$(BIN)/python -m compileall -q cpp_ext daemon evolution forven_actors forven_core gauntlet pheromone serve_app swarm
	@touch $@

.venv/.test-tools: pyproject.toml | .venv/.installed
	$(INSTALL) --requirements pyproject.toml --extra test
	@touch $@
