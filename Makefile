# Shortcuts that install what they need, and say so. Beneath them is an ordinary CMake project.

NEED := scripts/need-packages
IN_VENV := scripts/in-venv
CMAKE := cmake -G Ninja -S . --log-level=WARNING
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
BUILD_PACKAGES := gcc libc6-dev cmake ninja-build libjansson-dev
TEST_PACKAGES := $(BUILD_PACKAGES) git g++ pkg-config libcmocka-dev libblas-test python3-dev \
	'clang-22|-' 'libclang-rt-22-dev|-' \
	'clang-format-22|clang-format-19' 'clang-tidy-22|clang-tidy-19'

.PHONY: all demo test test-subject test-full test-races test-clang test-abi record-abi instrumented test-torch test-gpu test-amd rocm test-build torch-build lint format bench-cpu bench-gpu clean
.NOTPARALLEL:

all:
	@$(NEED) $(BUILD_PACKAGES)
	$(CMAKE) -B build/release
	cmake --build build/release

# A machine with an NVIDIA driver but no NVRTC gets that from build/venv.
demo: all
	@if /sbin/ldconfig -p | grep -q libcuda.so.1 && ! /sbin/ldconfig -p | grep -q libnvrtc.so; then \
		$(MAKE) build/venv/ready; fi
	$(IN_VENV) build/release/tilemma bench --shape 512x4096x4096 --types bf16,bf16,bf16 --trans-b

build/venv/ready: requirements-dev.txt
	@$(NEED) python3-venv
	@echo "Installing with pip, into build/venv:" $$(grep -v '^#' $<)
	python3 -m venv build/venv
	build/venv/bin/pip install -q -r $<
	@touch $@

test-build: build/venv/ready
	@$(NEED) $(TEST_PACKAGES)
	$(CMAKE) -B build/release -DTILEMMA_TESTS=ON -DTILEMMA_BENCHMARKS=ON -DTILEMMA_PYTHON=ON \
		-DPython_EXECUTABLE=$(CURDIR)/build/venv/bin/python -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
	cmake --build build/release

lint: test-build
	$(IN_VENV) scripts/lint

format: test-build
	$(IN_VENV) scripts/lint --fix

test: lint
	$(IN_VENV) ctest --test-dir build/release --output-on-failure
	$(IN_VENV) pytest -n auto -m 'not full'
	$(CMAKE) -B build/sanitized -DTILEMMA_TESTS=ON -DTILEMMA_BLAS=OFF -DCMAKE_C_FLAGS_RELEASE='$(SANITIZE)'
	cmake --build build/sanitized
	ctest --test-dir build/sanitized --output-on-failure -E 'gpu|cpu_model|cpu_kernels'
	build/sanitized/test_cpu_kernels 6
	TILEMMA_BUILD=build/sanitized $(IN_VENV) pytest tests/command/test_files.py tests/command/test_matmul.py \
		tests/command/test_explain.py tests/command/test_diagnose_command.py tests/command/test_outputs.py \
		tests/command/test_stored_types.py tests/command/test_scales.py

# One folder of tests/, without lint or sanitizers: make test-subject SUBJECT=tiles
test-subject: test-build
	@test -n '$(SUBJECT)' -a -d 'tests/$(SUBJECT)' || { echo 'Set SUBJECT to a folder of tests/' >&2; exit 2; }
	$(IN_VENV) ctest --test-dir build/release --output-on-failure -L '^$(SUBJECT)$$'
	$(if $(wildcard tests/$(SUBJECT)/test_*.py),$(IN_VENV) pytest -n auto tests/$(SUBJECT))

# Every GPU target's compiler, other CPUs under an emulator, pip, and PyTorch.
test-full: test-build test-torch test-races test-clang test-abi rocm
	$(IN_VENV) pytest -n auto -m full
	@$(NEED) qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	qemu-x86_64 -cpu Nehalem build/release/test_cpu_kernels 12 generic
	qemu-x86_64 -cpu Haswell build/release/test_cpu_kernels 48 x86-avx2
	$(CMAKE) -B build/aarch64 --toolchain cmake/aarch64.cmake -DTILEMMA_TESTS=ON -DTILEMMA_COMMAND=OFF \
		-DCMAKE_EXPORT_COMPILE_COMMANDS=ON
	scripts/lint --arm
	cmake --build build/aarch64 --target test_cpu_kernels
	qemu-aarch64 -cpu cortex-a53 build/aarch64/test_cpu_kernels 12 arm-neon
	qemu-aarch64 -cpu neoverse-n1 build/aarch64/test_cpu_kernels 12 arm-fp16
	qemu-aarch64 -cpu max build/aarch64/test_cpu_kernels 12 arm-bf16

# The kernels have inline assembly, which the two compilers read differently.
test-clang: test-build
	@if command -v clang-22 >/dev/null; then set -ex; \
		$(CMAKE) -B build/by-clang -DCMAKE_C_COMPILER=clang-22 -DTILEMMA_TESTS=ON; \
		cmake --build build/by-clang --target test_cpu_kernels; \
		build/by-clang/test_cpu_kernels 12; \
	else echo "Skipped: building with clang needs clang 22"; fi

instrumented:
	@$(NEED) $(BUILD_PACKAGES) libcmocka-dev abigail-tools
	$(CMAKE) -B build/instrumented -DTILEMMA_TESTS=ON -DCMAKE_C_FLAGS_RELEASE='-O1 -g -fsanitize=thread'
	cmake --build build/instrumented --target libtilemma.so test_threads test_cache

# ThreadSanitizer knows only the plain address layout, and no threads in a forked child.
test-races: instrumented
	setarch -R build/instrumented/test_threads 'fork*'
	setarch -R build/instrumented/test_cache

READ_ABI := abidw --headers-dir include/tilemma --drop-private-types --exported-interfaces-only \
	--no-show-locs --no-corpus-path --no-comp-dir-path --no-elf-needed --short-locs --type-id-style hash \
	build/instrumented/libtilemma.so

# Only new functions and enum values pass. libabigail 2.2 cannot excuse a field at a struct's end
# without excusing every change to that struct, so read its report and then record the ABI again.
test-abi: instrumented
	$(READ_ABI) --out-file build/instrumented/libtilemma.abi
	abidiff --no-added-syms --no-architecture abi/libtilemma.abi build/instrumented/libtilemma.abi

record-abi: instrumented
	$(READ_ABI) --out-file abi/libtilemma.abi

# AMD's run-time compiler, which needs no GPU.
build/hip:
	@echo "Installing with micromamba, into $@: hip-runtime-amd"
	micromamba create -y -q -p $(abspath $@) -c conda-forge hip-runtime-amd

# The first clang that knows gfx117x.
build/clang:
	@echo "Installing with micromamba, into $@: clang-23"
	micromamba create -y -q -p $(abspath $@) -c conda-forge clang-23

rocm: $(if $(shell command -v micromamba),build/hip build/clang)

# conda-forge's PyTorch for CPUs is a tenth the size of the usual one.
TORCH_ENVIRONMENT = micromamba create -y -q -p $(abspath $(@D)) -c conda-forge python=3.12 pip \
	numpy ml_dtypes pytest pytest-xdist safetensors
OLDEST_TORCH := $(shell sed -n 's/^torch = \["torch>=\(.*\)"\]/\1/p' pyproject.toml)

build/torch/ready: requirements-torch.txt requirements-decoders.txt
	@echo "Installing with micromamba and pip, into $(@D): pytorch-cpu" $$(grep -hv '^#' $^)
	rm -rf $(@D)
	$(TORCH_ENVIRONMENT) pytorch-cpu=2.13
	$(@D)/bin/pip install -q -r $<
	$(@D)/bin/pip install -q --no-deps --python-version 3.11 --platform manylinux2014_x86_64 \
		--target $(@D)/decoders -r requirements-decoders.txt
	@touch $@

build/torch-oldest/ready: pyproject.toml
	@echo "Installing with micromamba, into $(@D): pytorch-cpu $(OLDEST_TORCH)"
	rm -rf $(@D)
	$(TORCH_ENVIRONMENT) pytorch-cpu=$(OLDEST_TORCH).0
	@touch $@

# conda-forge's torch.compile looks for its headers under CONDA_PREFIX.
TEST_WITH = CONDA_PREFIX=$(CURDIR)/$(1) $(1)/bin/python -m pytest -n auto --dist loadfile \
	tests/pytorch tests/docs/test_manual.py

torch-build: test-build build/torch/ready
	$(CMAKE) -B build/release -DTILEMMA_SECOND_PYTHON=$(CURDIR)/build/torch/bin/python
	cmake --build build/release

test-torch: test-build
ifeq ($(shell command -v micromamba),)
	@echo "Skipped: the PyTorch tests need micromamba, or torch and requirements-torch.txt in build/venv"
else
	@$(MAKE) torch-build build/torch-oldest/ready
	$(IN_VENV) mypy --python-executable build/torch/bin/python
	$(call TEST_WITH,build/torch)
	$(call TEST_WITH,build/torch-oldest)
endif

test-gpu: test-build
	$(IN_VENV) build/release/test_gpu_kernels
	$(IN_VENV) build/release/test_gpu_portable cuda
	$(IN_VENV) build/release/test_gpu_conversions cuda
	$(IN_VENV) pytest -k cuda

# On a machine with an AMD GPU and ROCm.
ROCM_PATH ?= /opt/rocm
DEVICE ?= hip
test-amd: export LD_LIBRARY_PATH := $(ROCM_PATH)/lib$(if $(LD_LIBRARY_PATH),:$(LD_LIBRARY_PATH))
test-amd:
	@$(NEED) $(BUILD_PACKAGES) libcmocka-dev
	$(CMAKE) -B build/release -DTILEMMA_TESTS=ON
	cmake --build build/release --target tilemma_command test_gpu_portable test_gpu_conversions
	build/release/test_gpu_portable $(DEVICE)
	build/release/test_gpu_conversions $(DEVICE)
	build/release/tilemma bench --device $(DEVICE) --shape 4096x4096x4096 --types bf16,bf16,bf16 --trans-b

# The peers come from conda-forge, whose builds know current CPUs.
PEERS ?= build/peers
$(PEERS):
	@echo "Installing with micromamba, into $@: onednn openblas libxsmm"
	micromamba create -y -q -p $(abspath $@) -c conda-forge onednn openblas libxsmm \
		$(if $(filter x86_64,$(shell uname -m)),'sysroot_linux-64>=2.38')

bench-cpu: | $(PEERS)
	@$(NEED) $(BUILD_PACKAGES)
	$(CMAKE) -B build/release -DTILEMMA_BENCHMARKS=ON -DCMAKE_PREFIX_PATH=$(abspath $(PEERS))
	cmake --build build/release
	bench/cpu.sh build/release

bench-gpu:
	@$(NEED) $(BUILD_PACKAGES)
	$(CMAKE) -B build/release -DTILEMMA_BENCHMARKS=ON
	cmake --build build/release
	bench/gpu.sh build/release/bench_gpu
	build/release/bench_gpu_fixed $(foreach t,f32 bf16 f64,$(foreach n,4096 8192,$nx$nx$n:$t,$t,$t)) \
		$(foreach m,1 8,$mx4096x4096p $mx28672x4096p $mx4096x14336p)

clean:
	rm -rf build
