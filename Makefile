PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(BIN)/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode

.PHONY: run train serve test test-lowest lint bench lock

run: $(VENV)/.product  ## Set up, train if the store is empty, and serve.
	@$(BIN)/marginserve train --if-empty
	@$(BIN)/marginserve serve

train: $(VENV)/.product  ## Train every recipe in models/recipes.toml that has changed.
	@$(BIN)/marginserve train $(ARGS)

serve: $(VENV)/.product
	@$(BIN)/marginserve serve $(ARGS)

test: $(VENV)/.product $(VENV)/.dev $(VENV)/.clients
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-lowest: $(VENV)/.lowest  ## A quick slice, on the lowest versions that pyproject.toml allows. ARGS=tests runs all.
	NUMBA_CACHE_DIR=$(abspath $(VENV))/lowest/compiled $(VENV)/lowest/bin/pytest $(or $(ARGS),$(QUICK_TESTS))
QUICK_TESTS := tests/serving/test_predict.py tests/data/test_tables.py tests/store/test_files.py tests/store/test_locking.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.product $(VENV)/.bench $(VENV)/.mlserver  ## ARGS names parts; DATA=folder adds the public data sets.
	$(BIN)/python -m benchmarks $(ARGS) $(if $(DATA),--data $(DATA))

lock: $(UV)  ## Pin the newest versions that pyproject.toml allows.
	$(LOCK) pyproject.toml -o requirements/product.txt --generate-hashes
	$(LOCK) pyproject.toml --all-extras --group dev -c requirements/product.txt -o requirements/dev.txt
	$(LOCK) --group bench -c requirements/dev.txt -o requirements/bench.txt
	$(LOCK) --group clients -o requirements/clients.txt
	$(LOCK) --group mlserver -o requirements/mlserver.txt
UPGRADE ?= --upgrade
LOCK = $(UV) pip compile --quiet $(UPGRADE) --universal --python-version 3.11 --no-header --no-annotate

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "marginserve needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check uv==0.14.0

$(VENV)/.locked: requirements/product.txt pyproject.toml | $(UV)
	$(INSTALL) --python $(VENV) -r requirements/product.txt
	$(UV) pip install --quiet --python $(VENV) --no-deps --editable .
	@touch $@

$(VENV)/.product: $(VENV)/.locked
	@$(BIN)/python -m compileall -q service
	@touch $@

$(VENV)/.dev: requirements/dev.txt $(VENV)/.locked
	$(INSTALL) --python $(VENV) -r $<
	@touch $@

$(VENV)/.bench: requirements/bench.txt $(VENV)/.dev
	$(INSTALL) --python $(VENV) -r $<
	@touch $@

$(VENV)/.lowest: pyproject.toml $(VENV)/.clients
	$(UV) venv --quiet --clear --python $(BIN)/python $(VENV)/lowest
	$(UV) pip compile --quiet --python $(VENV)/lowest --all-extras --resolution lowest-direct $< -o $(VENV)/lowest/pins.txt
	$(UV) pip install --quiet --python $(VENV)/lowest -r $(VENV)/lowest/pins.txt --group dev --editable .
	ln -s ../clients $(VENV)/lowest/clients
	@touch $@

# Other projects' clients and servers pin versions that the product does not, so each gets its own place.
$(VENV)/.clients $(VENV)/.mlserver: $(VENV)/.%: requirements/%.txt | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python $(VENV)/$*
	$(INSTALL) --python $(VENV)/$* -r $<
	@touch $@
