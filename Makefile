PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
NATIVE := $(shell find native -type f) CMakeLists.txt src/wavetap/schema/capture.py
PACKAGE := $(shell find src -type f -not -name '*.pyc')
CXX_FILES = $(shell find native tests benchmarks examples -name '*.cpp' -o -name '*.h' -o -name '*.c' -o -name '*.cu' -o -name '*.hip')
ARCH := $(shell uname -m)
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
WHEEL := dist/wavetap-$(VERSION)-py3-none-manylinux_2_28_$(ARCH).whl

.PHONY: demo test soak lint format benchmark wheel install build-packages test-packages

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" examples/demo.sh demo-output

test: test-packages install $(VENV)/.dev
	@# Tests start wavetap thousands of times, also where Python may not write bytecode itself.
	$(BIN)/python -m compileall -q src
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

soak: test-packages install $(VENV)/.dev
	@scripts/system-packages.sh soak
	$(BIN)/pytest -n auto -m "soak and not alone"
	$(BIN)/pytest -m alone
	WAVETAP_TEST_KILLS=1000 $(BIN)/pytest -n auto tests/survival/test_kills.py
	WAVETAP_TEST_ALL_DOCS=1 $(BIN)/pytest -n auto tests/docs

lint: install $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: install $(VENV)/.dev
	$(BIN)/ruff format -q .
	$(BIN)/ruff check -q --fix . --exit-zero
	$(BIN)/clang-format -i $(CXX_FILES)
	$(BIN)/python scripts/option_reference.py > docs/options.md

benchmark: install $(VENV)/.dev
	$(BIN)/python benchmarks $(SECTIONS)

wheel: $(WHEEL)

install: $(VENV)/.wavetap

build-packages:
	@scripts/system-packages.sh build

test-packages:
	@scripts/system-packages.sh test

$(VENV)/.pip: | build-packages
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --upgrade 'pip>=25.1'
	touch $@

$(WHEEL): pyproject.toml README.md scripts/wheel.sh $(NATIVE) $(PACKAGE) | $(VENV)/.pip
	$(BIN)/pip install -q --group wheel
	PYTHON=$(BIN)/python scripts/wheel.sh $(ARCH)

$(VENV)/.dev: pyproject.toml $(VENV)/.pip
	$(BIN)/pip install -q --group dev
	$(BIN)/pip install -q --no-compile --group pytorch
	touch $@

$(VENV)/.wavetap: pyproject.toml $(NATIVE) $(VENV)/.pip
	$(BIN)/pip install -q -C cmake.define.WAVETAP_WERROR=ON -e .
	touch $@
