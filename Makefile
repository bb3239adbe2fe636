PYTHON ?= python3
NEWEST_PYTHON ?= python3.15
# Spark 3.5 and Airflow 2 run on no current Python or Java.
OLDEST_PYTHON ?= python3.11
OLDEST_JAVA_HOME ?= $(firstword $(wildcard /usr/lib/jvm/java-17-openjdk*))
BIN := .venv/bin

.PHONY: demo test quick-test spark-test fault-test newest-test lowest-test deploy-test s3-test hadoop-test lint pack setup deploy-setup benchmark-setup

demo: setup
	$(BIN)/pu-spark demo --engine spark

test: setup
	$(BIN)/pytest

quick-test: setup
	$(BIN)/pytest -m "not spark and not slow and not deploy"

spark-test: setup
	$(BIN)/pytest -m "spark and slow" --ignore tests/faults

fault-test: setup
	$(BIN)/pytest -m "not deploy" tests/faults

# .venv follows .python-version, which is 3.14 until Airflow and CatBoost support 3.15. The product itself does.
newest-test: .tools/newest/installed
	.tools/newest/bin/pytest tests/formats tests/test_cli.py tests/spark/test_parity.py

# The lowest versions include Spark 3.5 and Delta 3. Some tests hold only at the versions in constraints.txt:
# that of the jar's name, and those that open a stored scikit-learn learner.
lowest-test: .tools/lowest/installed
	JAVA_HOME=$(OLDEST_JAVA_HOME) .tools/lowest/bin/pytest --ignore tests/methods --ignore tests/review \
		-k "not installed_versions and not scikit_learn and not every_tag and (not test_parity or 17 or hash_alike or ml_vectors)"

deploy-test: deploy-setup
	$(BIN)/pytest -m deploy tests/deploy --ignore tests/deploy/test_s3.py --ignore tests/deploy/test_yarn.py

s3-test: setup .tools/seaweedfs/bin/weed
	$(BIN)/pytest -m deploy tests/deploy/test_s3.py

hadoop-test: setup .tools/hadoop/installed
	$(BIN)/pytest -m deploy tests/deploy/test_yarn.py

pack: setup
	$(BIN)/python deploy/pack.py dist/pu_spark.tar.gz

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --ignore-missing-imports deploy/pack.py deploy/airflow
	$(BIN)/lint-imports

setup: .venv/installed

deploy-setup: .venv/connect-installed .tools/airflow/installed .tools/airflow2/installed

# pulearn asks for an older NumPy, which it does not need.
benchmark-setup: setup
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[benchmarks]"
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps pulearn

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "pu_spark needs Python 3.11 or later. Name one: make PYTHON=python3.14"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[dev]"
	touch $@

.venv/connect-installed: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[connect]"
	touch $@

.tools/newest/installed: pyproject.toml constraints.txt
	$(NEWEST_PYTHON) -m venv --clear .tools/newest
	.tools/newest/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[dev]"
	touch $@

.tools/lowest/installed: pyproject.toml
	$(OLDEST_PYTHON) -m venv --clear .tools/lowest
	$(OLDEST_PYTHON) tests/lowest_versions.py >.tools/lowest/constraints.txt
	.tools/lowest/bin/python -m pip install --quiet --disable-pip-version-check --constraint .tools/lowest/constraints.txt \
		--editable . chispa hypothesis polars pytest
	touch $@

.tools/airflow2/installed: override PYTHON = $(OLDEST_PYTHON)
.tools/airflow/installed .tools/airflow2/installed: .tools/%/installed: tests/deploy/%-requirements.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --no-deps --requirement $<
	touch $@

.tools/hadoop/installed: tests/deploy/hadoop/pom.xml
	@command -v mvn >/dev/null || { echo "Install Maven, which fetches Hadoop's jars"; exit 1; }
	rm -rf $(@D)
	mvn --quiet --batch-mode --file $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$(@D)"
	touch $@

.tools/seaweedfs/bin/weed:
	@command -v micromamba >/dev/null \
		|| { echo "Install micromamba, or put SeaweedFS's weed program at $@"; exit 1; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/seaweedfs" --channel conda-forge seaweedfs=4.18
