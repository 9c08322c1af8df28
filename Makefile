PYTHON ?= python3.11
VENV := .venv
BIN := $(VENV)/bin
# uv installs the pinned versions several times faster than pip.
INSTALL := $(BIN)/uv pip install --quiet
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal --quiet
unexport PYTHONDONTWRITEBYTECODE
TRANSFORMERS := $(CURDIR)/.venv-transformers
export AIRFLOW_VENV ?= $(CURDIR)/.venv-airflow

.PHONY: demo test test-all check benchmark pins

demo: $(VENV)/runtime
	$(BIN)/seqmill build examples/demo/spec.yaml --cache demo-cache
	$(BIN)/seqmill show demo-cache all
	$(BIN)/python examples/demo/read.py demo-cache

test: $(VENV)/dev
	$(PYTEST) -m "not full"

test-all: test $(VENV)/torch $(TRANSFORMERS)/installed $(AIRFLOW_VENV)/installed
	$(PYTEST) -m full --ignore tests/cloud
	PYTHONPATH=$(TRANSFORMERS) $(BIN)/pytest --quiet tests/with_transformers
	tests/cloud/loopback_only.sh $(PYTEST) -m full tests/cloud

# mypy sees the folders that setup.py maps only in an installed copy.
check: $(VENV)/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	rm -rf build/typed
	$(INSTALL) --python $(BIN)/python --no-deps --reinstall --target build/typed .
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p seqmill

benchmark: $(VENV)/dev $(TRANSFORMERS)/installed build/corpus
	for script in $(filter-out %/chart.py %/corpus.py %/harness.py,$(wildcard benchmarks/*.py)); do \
		$(BIN)/python $$script --corpus build/corpus || exit; done

pins: $(BIN)/uv
	$(COMPILE) setup.py requirements/dev.in --all-extras -o requirements/dev.txt
	$(COMPILE) setup.py -c requirements/dev.txt -o requirements/runtime.txt
	$(COMPILE) setup.py -c requirements/dev.txt --extra gcp --extra s3 --extra huggingface \
		-o requirements/cloud.txt

COMPILE = $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header \
	--override requirements/overrides.txt

build/corpus: | $(VENV)/dev
	$(BIN)/python benchmarks/corpus.py $@

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -c requirements/dev.txt uv

$(VENV)/runtime: requirements/runtime.txt setup.py | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python --compile-bytecode -r requirements/runtime.txt
	$(INSTALL) --python $(BIN)/python --no-deps -e .
	touch $@

$(VENV)/dev: requirements/dev.txt $(VENV)/runtime
	$(INSTALL) --python $(BIN)/python --compile-bytecode -r requirements/dev.txt
	$(INSTALL) --python $(BIN)/python --no-deps t5==0.9.4
	touch $@

$(VENV)/torch: $(VENV)/dev
	$(BIN)/pip install --quiet --disable-pip-version-check torch==2.13.0
	$(INSTALL) --python $(BIN)/python --no-deps megatron-core==0.16.1 torchdata==0.11.0
	touch $@

# transformers needs tokenizers 0.23, where the venv has 1.x. This folder goes in front of the venv.
$(TRANSFORMERS)/installed: requirements/transformers.txt | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python --compile-bytecode --no-deps --target $(TRANSFORMERS) -r $<
	touch $@

# Airflow's Google provider conflicts with tensorflow-transform, so it has a venv of its own.
$(AIRFLOW_VENV)/installed: templates/airflow/requirements.txt | $(BIN)/uv
	$(PYTHON) -m venv --without-pip $(AIRFLOW_VENV)
	$(INSTALL) --python $(AIRFLOW_VENV)/bin/python --compile-bytecode -r $<
	touch $@
