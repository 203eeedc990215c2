PYTHON ?= python3
BIN := .venv/bin
# The sky130 library behind the published areas; docs/evidence/area.md says where to get it.
LIBERTY ?= sky130hd_tt.lib.gz

.PHONY: demo setup test lint bench results energy signoff test-torch resnet18 smollm2 fashion-mnist soc ulx3s test-install test-oldest lock

demo: .venv/.runnable
	@$(BIN)/dstc tools install > /dev/null
	$(BIN)/dstc run examples/layers/resnet18_layer2_1_conv2.npz

setup: .venv/.installed
	@$(BIN)/dstc tools install > /dev/null

# Python compiles the few modules that it imports, sooner than pip would compile them all. It must
# keep them, or every simulator that a test starts would compile them again.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable

# Enough for the demo and the tutorial.
.venv/.runnable: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) '.[onnx]'
	touch $@

.venv/.installed: .venv/.runnable
	$(INSTALL) '.[dev]'
	touch $@

test: setup
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 8 --dist worksteal

lint: .venv/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m benchmarks.simulators

results: setup
	$(BIN)/python -m benchmarks.results --liberty $(LIBERTY)

energy: setup
	$(BIN)/python -m benchmarks.energy --liberty $(LIBERTY)

signoff: setup
	$(BIN)/python -m dstc_verif.signoff

# PyTorch is large, so it gets an environment of its own.
.venv-torch/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-torch
	.venv-torch/bin/pip install --quiet torch==2.13.0 --editable '.[onnx]' \
		hypothesis pytest huggingface_hub safetensors scikit-image transformers
	touch $@

test-torch: .venv-torch/.installed
	.venv-torch/bin/pytest --quiet -m torch dstc/tests/test_record_layers.py dstc/tests/test_tensors.py \
		dstc/tests/test_prune.py

build/resnet18/model.onnx: examples/resnet18.py | .venv-torch/.installed
	.venv-torch/bin/python $< $(@D)

resnet18: build/resnet18/model.onnx .venv/.installed
	$(BIN)/python examples/resnet18_tables.py build/resnet18

smollm2: setup .venv-torch/.installed
	.venv-torch/bin/python examples/smollm2.py build/smollm2

# Debian's copy of the data set, unpacked here. That needs no root.
build/fashion_mnist/data:
	rm -rf $@.debs && mkdir -p $@.debs
	cd $@.debs && apt-get download dataset-fashion-mnist && dpkg --extract *.deb .
	mv $@.debs/usr/share/datasets/fashion-mnist $@ && rm -r $@.debs

build/fashion_mnist/.trained: examples/fashion_mnist/train.py | .venv-torch/.installed build/fashion_mnist/data
	.venv-torch/bin/python $< $(@D)/data $(@D)
	touch $@

fashion-mnist: setup build/fashion_mnist/.trained
	$(BIN)/python examples/fashion_mnist/run.py build/fashion_mnist

build/soc/cpu: constraints.txt | .venv/.installed
	$(BIN)/pip install --quiet --upgrade --constraint constraints.txt --target $@ pythondata-cpu-picorv32
	touch $@

# Debian's RISC-V compiler, unpacked here if there is none on PATH. That needs no root.
build/soc/gcc:
	rm -rf $@.debs && mkdir -p $@.debs
	command -v riscv64-unknown-elf-gcc || (cd $@.debs \
		&& apt-get download gcc-riscv64-unknown-elf binutils-riscv64-unknown-elf \
		&& for each in *.deb; do dpkg --extract $$each . && rm $$each || exit; done)
	mv $@.debs $@

# MNIST=FOLDER takes the ONNX Model Zoo's mnist-8 in place of the example's own model.
SOC = PATH="$$PATH:$(CURDIR)/build/soc/gcc/usr/bin" $(BIN)/python examples/soc/run.py build/soc $(MNIST)

soc: setup build/soc/cpu build/soc/gcc
	$(SOC)

ulx3s: setup build/soc/cpu build/soc/gcc
	$(SOC) --ulx3s

test-install: setup
	$(BIN)/pytest --quiet -m install

# The tests, or those in TESTS, with each dependency at its lower bound.
test-oldest: setup
	$(PYTHON) -m venv --clear build/oldest
	grep -oE '"[][a-z0-9-]+>=[0-9.a-z]+' pyproject.toml | grep -vE 'types-|-stubs' \
		| sed -E 's/"//; s/(\[.*\])?>=/==/' > build/oldest/bounds.txt
	build/oldest/bin/pip install --quiet --constraint build/oldest/bounds.txt --editable '.[tflite,dask,fpga]' \
		fusesoc hypothesis import-linter pyslang pytest z3-solver
	build/oldest/bin/pytest --quiet -W ignore::DeprecationWarning $(TESTS)

# Pin what pyproject.toml allows today.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install --quiet '.[dev,peers,soc]'
	build/lock/bin/pip freeze --exclude dstc > constraints.txt
