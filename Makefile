PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test lint wheel-demo

demo: $(VENV)/installed
	$(VENV)/bin/histobridge demo --force

test: $(VENV)/installed
	$(VENV)/bin/pytest

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

# Installs the wheel alone, away from the checkout, and runs a short demo there.
wheel-demo: $(VENV)/installed
	away=$$(mktemp -d) && trap 'rm -rf "$$away"' EXIT && \
	$(VENV)/bin/python -m build --wheel --outdir "$$away" . && \
	$(PYTHON) -m venv "$$away/venv" && \
	"$$away/venv/bin/python" -m pip install --quiet --constraint constraints.txt "$$away"/*.whl && \
	cd "$$away" && venv/bin/histobridge demo --minutes 0.3 && venv/bin/histobridge groovy

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
