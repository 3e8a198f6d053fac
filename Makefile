# Every target builds the environment that it needs in .venv: only Python 3.11+ and make are required.
PYTHON ?= python3
BIN := .venv/bin
ARGS ?= examples/aws --cluster-name demo
# With this set, each worker and each process that a test starts would compile the same modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: plan audit test lint conformance demo-cluster soak mutation

plan: .venv/.base
	@$(BIN)/nodeyard plan $(ARGS)
	@printf '%s\n' '' 'Try next:' \
	  '  $(BIN)/nodeyard plan examples/aws --instance-type m6i.xlarge --details' \
	  '  $(BIN)/nodeyard check examples/aws' \
	  '  $(BIN)/nodeyard diff examples/aws --old-kubernetes-version 1.34' \
	  '  $(BIN)/nodeyard simulate examples/aws examples/workloads' \
	  '  $(BIN)/nodeyard --help' >&2

audit: .venv/.base
	@$(BIN)/nodeyard audit examples/audit
	@printf '%s\n' '' 'Try next:' \
	  '  $(BIN)/nodeyard audit examples/audit --details' \
	  '  $(BIN)/nodeyard audit examples/audit -o html > audit.html' >&2

# The operator's tests mostly wait, so two cores need five workers.
test: .venv/.dev
	$(BIN)/pytest -q -n 5 -p tests.rig.workers --no-loadscope-reorder

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

conformance: .venv/.dev
	$(BIN)/python scripts/conformance.py

demo-cluster: .venv/.dev
	@$(BIN)/python -m tests.rig.cluster.demo

soak: .venv/.dev
	$(BIN)/pytest -q -m soak --timeout 3600

mutation: .venv/.dev
	$(BIN)/python scripts/mutate.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	$(BIN)/python -m compileall -q src
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]' --constraint constraints.txt
	$(BIN)/python -m compileall -q src
	@touch $@ .venv/.base
