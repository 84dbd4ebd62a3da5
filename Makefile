PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install search test lint gpu-check known-graphs lock

install: .venv/installed

.venv/installed: .python-version pyproject.toml requirements.lock
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

search: install
	$(BIN)/python -m nas.search --dataset synthetic --budget 27 --num-splits 3

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Runs the CUDA tests and the GPU benchmarks, in the active environment with its own torch.
gpu-check:
	@python3 -c "import torch, sys; sys.exit(0 if torch.cuda.is_available() else 'torch sees no GPU.')"
	python3 -m pytest -q -m gpu
	python3 benchmarks/speed.py gpu

# Sweeps the public graphs in NAS_DATA_DIR, for the table that `describe` and the report compare with.
SWEEP := runs/known-graphs
known-graphs: install
	$(BIN)/python -m nas.trends --datasets all --sample-nodes 3000 \
		--source amherst41=facebook100 german=nifty credit=nifty \
		$(if $(wildcard $(SWEEP)),--resume,--out) $(SWEEP)
	cp $(SWEEP)/graphs.csv nas/results/known_graphs.csv

# Pins the newest versions that pyproject.toml allows. torch chooses its own CUDA libraries.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/python -m pip install --quiet ".[dev]"
	build/lock/bin/python -m pip freeze --exclude gnnformer-nas \
		| grep -Ev '^(nvidia|cuda|triton)' | sed 's/+.*//' > requirements.lock
