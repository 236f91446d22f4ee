PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt
REDIS_TESTS := tests/faults tests/service/store tests/service/serving tests/service/api

.PHONY: run test test-cluster test-servers test-faults test-firefox lint check-wheel check-lowest bench-setup redis

run: .venv/installed redis
	$(BIN)/shoal serve --demo

# With PYTHONDONTWRITEBYTECODE, each server of the tests would compile every edited file anew.
test: .venv/installed-test redis
	@$(BIN)/python -m compileall -q algorithms service
	(sh scripts/install-program.sh chromium && sh scripts/install-program.sh mosquitto) & \
	  $(MAKE) --silent .venv/warm && wait $$!
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

.venv/warm: .venv/installed-test $(shell find algorithms -name '*.py')
	$(BIN)/python -m tests.warm_up
	@touch $@

test-cluster: .venv/installed-test redis
	$(BIN)/pytest -q --cluster tests/service tests/faults/test_cluster.py

# The tests start whichever redis-server comes first on the PATH.
test-servers: .venv/installed-test .venv/redis-server-7.0 .venv/valkey-server
	for server in $(filter-out $<,$^); do \
	  PATH="$$PWD/$$server/bin:$$PATH" $(BIN)/pytest -q $(REDIS_TESTS) || exit; \
	done

.venv/redis-server-7.0 .venv/valkey-server: | $(BIN)/pip
	micromamba create --yes --quiet --prefix "$$PWD/$@" --channel conda-forge $(subst -7,=7,$(@F))

test-faults: .venv/installed-test redis
	$(BIN)/python -m tests.faults.run --kills 200

# Later releases of Playwright use commands that Firefox ESR does not have yet.
test-firefox: .venv/installed-test redis
	sh scripts/install-program.sh firefox-esr
	$(BIN)/pip install --quiet --upgrade --target .venv/firefox playwright==1.62.0
	PYTHONPATH=.venv/firefox $(BIN)/pytest -q --firefox tests/browser

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel: .venv/installed-test redis
	sh scripts/check-wheel.sh

check-lowest: .venv/installed-test redis
	sh scripts/check-lowest.sh

bench-setup: .venv/installed-test .venv/installed-bench redis
	@sh scripts/install-program.sh wrk

redis: | $(BIN)/pip
	@sh scripts/install-program.sh redis-server

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	  "Shoal needs Python 3.11 or later. Name one, as in: make run PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Shoal and its Python packages into .venv"
	$(INSTALL) -e .
	@$(BIN)/python -m compileall -q algorithms service
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Shoal and its $* packages into .venv"
	$(INSTALL) -e '.[$*]'
	@$(BIN)/python -m compileall -q algorithms service
	@touch $@ .venv/installed
