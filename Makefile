PYTHON ?= $(shell scripts/find-python)
BIN := .venv/bin
# One worker more than two cores, since the tests on hosts spend part of their time waiting.
WORKERS ?= 3
PYTEST = $(BIN)/pytest -n $(WORKERS) --dist worksteal
SLURM_PACKAGES := munge slurm-client slurmctld slurmd

# The development tools cache their bytecode at first use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup system-packages demo test test-slow test-faults test-releases test-slurm local-slurm lint

setup: system-packages .venv/installed

system-packages:
	@scripts/install-system-packages

.venv/installed: pyproject.toml | system-packages
	$(PYTHON) -m venv .venv
	scripts/install-python-packages $(BIN)
	$(BIN)/python -m compileall -q e2cfl
	touch $@

demo: setup
	$(BIN)/e2cfl deploy scenarios/quickstart artifacts/quickstart --destroy

test: setup
ifeq ($(shell id -u),0)
	$(PYTEST) -m 'not slow'
else
	$(PYTEST) -m 'not slow and not isolated'
# An ordinary user can make the namespace with no route out only from within a user namespace.
	unshare --map-root-user --net $(PYTEST) -m 'not slow and isolated'
endif

test-slow: setup
	@scripts/install-system-packages chromium chromium-driver fonts-dejavu-core $(SLURM_PACKAGES)
	$(PYTEST) -m slow

test-faults: setup
	E2CFL_ALL_FAULTS=1 $(PYTEST) tests/e2e/test_no_leaks.py -k 'test_a_fault_at_every_call or of_the_controllers_own'

test-releases: setup
	E2CFL_RELEASES="1.13 1.18 1.22 1.25 1.30 1.36 1.42" $(PYTEST) tests/e2e/flower/test_releases.py

test-slurm: setup
	@scripts/install-system-packages $(SLURM_PACKAGES)
	E2CFL_ALL_SLURM=1 $(PYTEST) tests/e2e/slurm

local-slurm: setup
	@scripts/install-system-packages $(SLURM_PACKAGES)
	$(BIN)/e2cfl local-slurm

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/e2cfl validate scenarios/*/ scenarios/*/study.yaml
