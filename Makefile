# Everything runs from .venv, which is made on first use. ARGS are passed on, as in `make test ARGS=-x`.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: help run test lint accuracy bench soak docs

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

run: .venv/runtime ## Learn the sample mail, filter unseen mail over SMTP, and keep serving
	$(BIN)/nbmilter demo --directory .demo $(ARGS)

test: .venv/dev ## Run the tests, on private copies of Postfix, Dovecot and the rest
	$(BIN)/python -m tests.rig.packages
	$(BIN)/python -m compileall -q nbmilter
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/dev ## Check style, formatting, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

accuracy: .venv/dev ## Measure accuracy on public mail, beside other filters
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

bench: .venv/dev ## Measure speed and memory, beside other filters
	$(BIN)/python -m benchmarks.speed $(ARGS)

soak: .venv/dev ## Send mail through the filter while faults are staged, and account for all of it
	$(BIN)/python -m benchmarks.soak $(ARGS)

docs: .venv/dev ## Regenerate the references of commands and settings
	$(BIN)/python -m nbmilter.cli.reference docs

# Debian's Python cannot put pip in a new environment without python3-venv.
$(BIN)/pip:
	$(PYTHON) -m venv .venv >/dev/null 2>&1 || $(PYTHON) -m tests.rig.bare_venv .venv

.venv/runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/runtime
