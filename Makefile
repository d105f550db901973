PYTHON ?= python3
BIN := .venv/bin

.PHONY: docs demo test lint lowest

# The sample holds a real fault, so exit status 1 is the expected result.
demo: .venv/ready
	$(BIN)/mobilediag scan sample_models/affine_warp.onnx --html report.html; test $$? -eq 1

test: .venv/ready
	$(BIN)/pytest -q -n 2

docs: .venv/ready
	$(BIN)/python -c 'from mobilediag.report.rule_text import fault_table; print(fault_table(), end="")' > docs/faults.md

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The commands and a quick part of the tests, on the lowest releases that pyproject.toml allows. Needs Python 3.11.
lowest: .venv-lowest/ready
	.venv-lowest/bin/pytest -q -n 2 tests/cli/test_shells.py tests/test_packaging.py tests/test_docs.py \
		tests/report/test_formats.py tests/formats/mnn/test_reader.py tests/runtime/test_engine.py \
		tests/operations/test_written_models.py tests/operations/fix/test_files.py tests/operations/chain \
		tests/operations/test_profile.py

.venv-lowest/ready: pyproject.toml .ci/lowest.py
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) .ci/lowest.py > .venv-lowest/requirements.txt
	.venv-lowest/bin/pip install --quiet --no-compile --requirement .venv-lowest/requirements.txt --editable .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q mobilediag
	touch $@
