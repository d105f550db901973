PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

# The sample holds a real fault, so exit status 1 is the expected result.
demo: .venv/ready
	$(BIN)/mobilediag scan sample_models/affine_warp.onnx --html report.html; test $$? -eq 1

test: .venv/ready
	$(BIN)/pytest -q -n 2

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q mobilediag
	touch $@
