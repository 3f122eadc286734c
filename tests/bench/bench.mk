# `make bench` runs the whole benchmark. It needs a GPU, nvcc, GNU time, and a Python with
# PyTorch, Triton, CuPy and Matplotlib; Liger is a peer if liger-kernel is installed.
# The results, and the pages and charts made from them, go to $(BENCH).
NVCC ?= nvcc
BENCH_ARCH ?= sm_90
BENCH_PYTHON ?= python3
BENCH_SEED ?= 1
BENCH := $(BUILD)/tests/bench
BENCH_TSV ?= $(BENCH)/results.tsv

# The include folder of CCCL 3.6 or newer. If it is not given, pip fetches the package that has it.
FETCHED_CCCL := $(BUILD)/cccl/cuda/cccl/headers/include
CCCL ?= $(FETCHED_CCCL)

BENCH_SOURCES := $(wildcard $(foreach part,harness peers workloads,$(addprefix tests/bench/$(part)/*.,cpp cu)))
BENCH_OBJECTS := $(BENCH_SOURCES:%=$(BUILD)/%.o)
BENCH_FLAGS := -std=c++17 -O2 -arch=$(BENCH_ARCH) --extended-lambda -I. -I$(CCCL) -Xcompiler -Wall,-Wextra
CUDA_LIBRARIES = $(abspath $(dir $(realpath $(shell command -v $(NVCC))))../lib64)
BENCH_SCRIPT = PYTHONPATH=$(BUILD)/python $(BENCH_PYTHON) tests/bench
BENCH_HOST_ROWS = $(BENCH_SCRIPT)/host_rows.py --build $(BUILD) --cccl $(CCCL) --nvcc $(NVCC)

.PHONY: bench bench-host bench-check

# Each part runs even if one before it failed; a target whose peer did not run counts as missed.
bench: $(BENCH)/bench all python
	@rm -f $(BENCH)/peers.tsv; status=0; set -x; \
	$(BENCH_SCRIPT)/torch_peers.py $(BENCH)/peers.tsv || status=1; \
	$< --peer-times $(BENCH)/peers.tsv --tsv $(BENCH_TSV) || status=1; \
	$(BENCH_SCRIPT)/python_calls.py --tsv $(BENCH_TSV) || status=1; \
	$(BENCH_SCRIPT)/operators.py --tsv $(BENCH_TSV) || status=1; \
	$(BENCH_SCRIPT)/startup.py --tsv $(BENCH_TSV) || status=1; \
	$(BENCH_SCRIPT)/natural.py all --seed $(BENCH_SEED) --tsv $(BENCH_TSV) || status=1; \
	$(BENCH_HOST_ROWS) --tsv $(BENCH_TSV) || status=1; \
	$(BENCH_SCRIPT)/report.py $(BENCH_TSV) --into $(BENCH) || status=1; \
	exit $$status

# These two need no GPU.
bench-host: all python | $(CCCL)
	@mkdir -p $(BENCH); rm -f $(BENCH)/host.tsv
	$(BENCH_HOST_ROWS) --tsv $(BENCH)/host.tsv

bench-check: $(BENCH)/bench
	$< --check-on-cpu

$(BENCH)/bench: $(BENCH_OBJECTS) $(BUILD)/librdslc.a $(BUILD)/librdsl.a
	$(NVCC) -arch=$(BENCH_ARCH) --no-device-link $^ -Xlinker -s,-rpath,$(CUDA_LIBRARIES) -o $@

$(BENCH_OBJECTS): $(BUILD)/%.o: % | $(CCCL)
	@mkdir -p $(@D)
	$(NVCC) $(BENCH_FLAGS) -MMD -MP -c $< -o $@

$(FETCHED_CCCL):
	$(BENCH_PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps --target $(BUILD)/cccl cuda-cccl==1.2.1

-include $(wildcard $(BENCH_OBJECTS:.o=.d))
