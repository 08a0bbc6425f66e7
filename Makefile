# Everything made here goes under .venv/, .toolchain/, build/ and dist/.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# pip gets --no-compile, since little of what it installs is ever imported. But meson and the tests start
# Python hundreds of times, so what is imported must be compiled once, even where containers switch that off.
export PYTHONPYCACHEPREFIX := $(CURDIR)/build/bytecode
unexport PYTHONDONTWRITEBYTECODE

SOURCES := meson.build meson.options pyproject.toml $(shell find csrc fsrc python -name __pycache__ -prune -o -print)
# meson keeps the first compiler it sees, so each compiler gets a build directory of its own.
BUILD = compilers=$$(sh scripts/find-compilers) && eval "$$compilers" && \
	$(BIN)/python -m pip $(1) --quiet --no-build-isolation \
	--config-settings=build-dir=build/$(2)-$$(echo "$$compilers" | cksum | cut -d' ' -f1)
LISTED = $(BIN)/python -c 'import tomllib; p = tomllib.load(open("pyproject.toml", "rb")); print(*$(1), sep="\n")'
PYTEST = eval "$$(sh scripts/find-compilers)" && $(BIN)/python -m pytest
# OpenBLAS's idle threads would spin on the core that the other test needs.
TWO_AT_A_TIME = export OPENBLAS_THREAD_TIMEOUT=4 && $(PYTEST) --numprocesses 2 --dist worksteal

.PHONY: run build test test-all peers lint wheel test-wheel results clean

run: build  ## measure AXPY and GEMM against this machine's roofs, and draw them
	$(BIN)/objblas perf axpy --output build/results.csv --overwrite
	$(BIN)/objblas perf gemm --output build/results.csv
	$(BIN)/objblas report build/results.csv --chart roofline --plot build/roofline.png

build: .venv/installed  ## compile what changed, and install it in .venv

test: .venv/installed .venv/test-tools .venv/other-pythons  ## the everyday tests
	$(PYTEST) -m quiet --cache-clear
	$(TWO_AT_A_TIME) -m 'not quiet and not thorough and not wheel'

test-all: test build/checked/installed  ## those; then the slow ones, the manual's examples, emulated CPUs and bounds checks
	$(TWO_AT_A_TIME) -m thorough
	export PYTHONPATH=$(CURDIR)/build/checked && $(TWO_AT_A_TIME) -m 'not release_build and not thorough' test/kernels test/tcec

peers: .venv/peer-tools  ## install PyTorch, which a few tests and benchmarks use

lint: .venv/installed .venv/test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	find csrc -name "*.[ch]" | xargs $(BIN)/clang-format --dry-run --Werror
	sh scripts/lint-fortran

wheel: .venv/wheel-tools  ## a wheel in dist/ that needs no compiler
	rm -rf build/wheel dist/objblas-*.whl
	@echo "Building the wheel"
	@$(call BUILD,wheel,release) --no-deps --wheel-dir build/wheel .
	$(BIN)/auditwheel repair --wheel-dir dist build/wheel/*.whl

test-wheel: wheel .venv/valgrind .venv/test-tools  ## install it elsewhere, and use it without compilers
	$(PYTEST) -m wheel test/wheel

results: run  ## make the committed results.csv and the README's picture again
	cp build/results.csv results.csv
	cp build/roofline.png docs/images/roofline.png

clean:
	rm -rf build dist .venv .toolchain

.venv/build-tools: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "objblas needs Python 3.11 or later: make PYTHON=...")'
	@echo "Installing the build tools into .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(call LISTED,p["build-system"]["requires"]) > $@.txt
	@$(BIN)/python -m pip install --quiet --no-compile ninja -r $@.txt
	@touch $@

.venv/test-tools .venv/wheel-tools .venv/peer-tools: .venv/%-tools: .venv/build-tools
	@echo "Installing the $* tools into .venv"
	@$(call LISTED,p["dependency-groups"]["$*"]) > $@.txt
	@$(BIN)/python -m pip install --quiet --no-compile -r $@.txt
	@touch $@

.venv/valgrind: .venv/build-tools
	@sh scripts/find-valgrind
	@touch $@

.venv/other-pythons: .venv/build-tools
	@sh scripts/find-python python3.8 python=3.8
	@sh scripts/find-python python3.14t python-freethreading=3.14
	@touch $@

.venv/installed: .venv/build-tools .venv/valgrind $(SOURCES)
	@echo "Building objblas"
	@$(call BUILD,install,release) --no-compile .
	@test ! -x .toolchain/compilers/bin/gfortran || ln -sf ../../.toolchain/compilers/bin/gfortran $(BIN)/gfortran
	@touch $@

build/checked/installed: .venv/build-tools $(SOURCES)
	@echo "Building objblas with bounds checks"
	@$(call BUILD,install,checked) --config-settings=setup-args=-Dchecked=true --no-compile --no-deps --upgrade --target $(@D) .
	@touch $@
