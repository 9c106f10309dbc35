# Each target sets up all that it needs, in $(VENV) and .tools/.
PYTHON ?= python3
VENV ?= .venv
NEWEST := 3.15
PART ?= forms

BIN := $(abspath $(VENV))/bin
# What pip says is shown only if it fails.
INSTALL := sh -c 'said=$$("$$@" 2>&1) || { echo "$$said" >&2; exit 1; }' - $(BIN)/python -m pip install
BIOME_VERSION := 2.4.10
BIOME := .tools/biome-$(BIOME_VERSION)/bin/biome
DONE := $(VENV)/done
compiled_in = $(shell find $(1) -name "*.pyx" -o -name "*.px[di]" -o -name "*.h")
COMPILED := setup.py profstubs.pth $(call compiled_in,profstubs)
PLUGINS := $(wildcard plugins/*/pyproject.toml plugins/*/setup.py) \
	$(call compiled_in,plugins -name build -prune -type f -o)

.PHONY: demo test lint bench forms threads asan tools

demo: $(DONE)-core
	@rm -rf demo.profstubs
	@$(BIN)/profstubs run -o demo.profstubs examples/index_stdlib.py
	@$(BIN)/profstubs export demo.profstubs -o demo.html
	@echo "Open $(CURDIR)/demo.html in a browser."

test: $(DONE)-plugins $(DONE)-group-test
	$(BIN)/python -m pytest $(PYTEST_ARGS)

# The types of the plugins are checked against the real PyTorch and PyOpenCL.
lint: $(DONE)-plugins $(DONE)-group-lint $(DONE)-group-judges $(BIOME)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIOME) ci --error-on-warnings

bench: tools $(DONE)-plugins $(DONE)-group-test $(DONE)-group-peers
	PYTHONPATH=$(CURDIR)/tests $(BIN)/python -m benchmarks $(BENCH_ARGS)
	$(if $(BENCH_ARGS),,$(MAKE) forms-$(NEWEST) threads auto-3.13)

forms: $(DONE)-core $(DONE)-group-forms
	$(BIN)/python -m benchmarks --only $(PART) $(BENCH_ARGS)

# The same table on another Python, as in `make forms-3.14t`.
forms-%:
	python=$$(.ci/python $*) && $(MAKE) forms PYTHON="$$python" VENV=.venv-$*

# Whole programs under --auto on another Python, as in `make auto-3.13`.
auto-%:
	python=$$(.ci/python $*) && $(MAKE) .venv-$*/done-group-auto forms PYTHON="$$python" VENV=.venv-$* PART=auto

# Two threads against one, with no GIL.
threads:
	$(MAKE) forms-3.14t PART=threads

asan: $(DONE)-plugins $(DONE)-group-test
	.ci/asan $(BIN)/python $(PYTEST_ARGS)

tools: $(DONE)-group-judges
	.ci/tools $(BIN)/python

# Lints and formats the script and the styles of the page.
$(BIOME):
	micromamba create -y -q -p $(CURDIR)/.tools/biome-$(BIOME_VERSION) -c conda-forge biome=$(BIOME_VERSION)

$(DONE)-venv:
	@$(PYTHON) -m venv $(VENV)
	@$(INSTALL) --upgrade "pip>=25.1"
	@touch $@

$(DONE)-core: $(DONE)-venv pyproject.toml $(COMPILED)
	@echo "Building profstubs in $(VENV). That takes a few minutes."
	@$(INSTALL) --editable .
	@touch $@

$(DONE)-plugins: $(PLUGINS) | $(DONE)-core
	@echo "Building the plugins."
	@$(INSTALL) $(addprefix --editable , $(wildcard plugins/*))
	@touch $@

$(DONE)-group-%: $(DONE)-venv pyproject.toml
	@echo "Installing the dependency group $*."
	@$(INSTALL) --group $*
	@touch $@
