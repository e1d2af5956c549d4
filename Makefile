PYTHON ?= python3
VENV ?= .venv
WHEEL_PYTHON ?= $(PYTHON)
PEERS ?= .venv-peers
BIN := $(VENV)/bin
# cuda12, cuda13 or nothing: what suits this machine's cards and driver. `make CUDA=cuda12` chooses.
CUDA = $(shell $(PYTHON) -c 'from vidjax.base import devices; print(devices.cuda_extra())')
comma := ,
EXTRAS = dev$(addprefix $(comma),$(CUDA))

.PHONY: install demo test lint check-wheel peers bench gpu-check

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml requirements.txt requirements-cuda.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "vidjax needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c requirements.txt -c requirements-cuda.txt --editable '.[$(EXTRAS)]'
	touch $@

demo: install
	$(BIN)/python launch.py --config configs/cloth_densenet121_tf.py:small

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel:
	PYTHON=$(WHEEL_PYTHON) bash tests/check_wheel.sh

peers: $(PEERS)/.installed

$(PEERS)/.installed: benchmarks/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $<
	$(PEERS)/bin/pip install --quiet --no-deps openvino==2026.5.1  # without its telemetry
	touch $@

bench: install peers
	$(BIN)/python -m benchmarks.run --peers $(PEERS)/bin/python $(ARGS)

# Without `make peers` before it, the figures for PyTorch are left out.
gpu-check: install
	$(BIN)/python -m benchmarks.gpu --peers $(PEERS)/bin/python $(ARGS)
