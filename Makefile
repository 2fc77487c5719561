# Every target installs what it needs into .venv. It takes Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --compile
# Set FAMRISK to run the demo with a program that is installed elsewhere.
FAMRISK ?= $(BIN)/famrisk
DEVELOPMENT := .venv/development
COHORT := example_data/cohort
BENCHMARKS ?= $(basename $(notdir $(shell grep -l '^def run.work' benchmarks/*.py)))
SIZE ?= full
RESULTS ?= reproduction

.PHONY: demo test test-bounds lint example-data docs bench reproduce reproduce-lasso
.DELETE_ON_ERROR:

demo: $(FAMRISK)
	$(FAMRISK) score --bfile $(COHORT) --weights $(COHORT).weights.tsv --out demo/prs
	$(FAMRISK) fit-fh --scores demo/prs.scores.tsv --fh $(COHORT).fh.tsv \
	    --pheno $(COHORT).pheno.tsv --covar $(COHORT).covar.tsv --out demo/fit
	$(FAMRISK) predict --model demo/fit.model.json --scores demo/prs.scores.tsv \
	    --fh $(COHORT).fh.tsv --covar $(COHORT).covar.tsv --out demo/risk
	$(FAMRISK) evaluate --pred demo/fit.cv.tsv --pheno $(COHORT).pheno.tsv \
	    --fh $(COHORT).fh.tsv --out demo/evaluation
	@echo "The risks are in demo/risk.predictions.tsv; open demo/evaluation.report.html."

test: $(DEVELOPMENT)
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile --quiet

# The kernels' tests once more, where an index out of range fails. They must reach every kernel.
test-bounds: $(DEVELOPMENT)
	FAMRISK_CHECK_BOUNDS=1 $(BIN)/pytest --quiet @tests/kernels/with_bounds_checks.txt

lint: $(DEVELOPMENT)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The commands stand once, in the data's own README.
example-data: $(BIN)/famrisk
	sed -n '/^```console/,/^```$$/{/^```/!p;}' example_data/README.md | PATH="$(BIN):$$PATH" sh -e
	rm example_data/*.log

docs: $(BIN)/famrisk
	$(BIN)/python -m docs.generate

bench: $(DEVELOPMENT)
	$(BIN)/python -m benchmarks $(BENCHMARKS)

reproduce: $(BIN)/famrisk
	$(BIN)/python -m benchmarks.reproduce_prs_fh --size $(SIZE) --out $(RESULTS)

reproduce-lasso: $(BIN)/famrisk
	$(BIN)/python -m benchmarks.reproduce_lasso --size $(SIZE) --out $(RESULTS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("famrisk needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

$(BIN)/famrisk: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q famrisk_cli

$(DEVELOPMENT): pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	$(BIN)/python -m compileall -q famrisk_cli
	touch $@
