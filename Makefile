# Needs only Python 3.11 or later, make and a C++20 compiler. Choose the Python with `make PYTHON=...`.
PYTHON ?= python3
# One more than the cores of a small machine, since the tests on Ray often wait.
TEST_WORKERS ?= 3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --compile-bytecode --python $(BIN)/python
CPP_SOURCES := cpp_ext/CMakeLists.txt $(shell find cpp_ext/src)
SANITIZED := build/sanitized
PORTABLE := $(CURDIR)/build/portable
MACHINE := $(shell uname -m)

.PHONY: setup demo test lint sanitize wheel clean

setup: .venv/.installed

demo: setup
	@$(BIN)/forven demo
	@printf '\nTo put `forven` on your path, first run: source $(BIN)/activate\n'

test: .venv/.test-tools
	$(BIN)/pytest --numprocesses $(TEST_WORKERS) --dist loadfile --no-loadscope-reorder --durations 15

lint: .venv/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/pytest --quiet tests/test_import_cycles.py

# Needs GCC on Linux. Python itself is not built with the sanitizers, so their runtime is loaded ahead of it, with
# the C++ library whose exceptions it hooks. Python frees little at exit, so leaks are not looked for.
# A report ends the process, and would be lost if pytest captured the file descriptors.
sanitize: $(SANITIZED)/.built .venv/.test-tools
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:malloc_context_size=2 UBSAN_OPTIONS=print_stacktrace=1 \
	$(BIN)/pytest -p sanitized_kernel -p no:cacheprovider --capture sys tests/kernel tests/trading \
		tests/universes tests/strategies/test_language_fuzz.py

# A wheel for other Linux machines. It is compiled against glibc 2.17, and carries the parts of the C++ library that it uses.
wheel: $(PORTABLE)/compiler | $(BIN)/uv
	rm -rf $(PORTABLE)/wheel
	CXX=$(PORTABLE)/compiler/bin/$(MACHINE)-conda-linux-gnu-g++ LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,ALL" \
	$(BIN)/uv build --wheel --python $(BIN)/python --out-dir $(PORTABLE)/wheel -C build-dir=$(PORTABLE)/cmake
	$(BIN)/uv tool run --python $(BIN)/python --with patchelf "auditwheel>=6,<7" \
		repair --plat manylinux_2_17_$(MACHINE) --wheel-dir dist $(PORTABLE)/wheel/*.whl

clean:
	rm -rf .venv build dist

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one with make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "uv>=0.9,<1"

# The build fetches CMake and Ninja for itself where the machine has none.
.venv/.installed: pyproject.toml $(CPP_SOURCES) | $(BIN)/uv
	@echo "Installing the libraries and compiling the C++ kernel, which takes a minute or two."
	@$(INSTALL) --quiet --reinstall-package forven-actors --editable .
	@$(BIN)/python -m compileall -q cpp_ext daemon evolution forven_actors forven_core gauntlet pheromone serve_app swarm
	@touch $@

.venv/.test-tools: pyproject.toml | .venv/.installed
	$(INSTALL) --quiet --requirements pyproject.toml --extra test
	@touch $@

# A build type that CMake does not know adds no flags of its own.
$(SANITIZED)/.built: $(CPP_SOURCES) | .venv/.test-tools
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $(SANITIZED)/site --no-deps --reinstall . \
		-C build-dir=$(SANITIZED)/cmake -C cmake.build-type=Sanitize -C cmake.define.SANITIZE=ON -C install.strip=false
	@touch $@

# Its specs file would write this folder into the kernel, as a place to look for libraries.
$(PORTABLE)/compiler:
	@command -v micromamba >/dev/null || { echo "make wheel needs micromamba on the path, to fetch its compiler."; exit 1; }
	micromamba create --yes --quiet --prefix $@ --override-channels --channel conda-forge \
		gxx_impl_linux-$(MACHINE:x86_64=64)=13 sysroot_linux-$(MACHINE:x86_64=64)=2.17
	rm $@/lib/gcc/*/*/specs
