# `make bench` runs the whole benchmark; docs/performance.md has the method.
NVCC ?= nvcc
BENCH_ARCH ?= sm_90
BENCH_PYTHON ?= python3
BENCH := $(BUILD)/tests/bench
BENCH_TSV ?= $(BENCH)/results.tsv

# The include folder of CCCL 3.2 or newer. If it is not given, micromamba fetches one.
CCCL ?= $(BUILD)/cccl/include/cccl

BENCH_SOURCES := $(wildcard tests/bench/*/*.cpp tests/bench/*/*.cu)
BENCH_OBJECTS := $(BENCH_SOURCES:%=$(BUILD)/%.o)
BENCH_FLAGS := -std=c++17 -O2 -arch=$(BENCH_ARCH) --extended-lambda -I. -I$(CCCL) -Xcompiler -Wall,-Wextra
CUDA_LIBRARIES = $(abspath $(dir $(realpath $(shell command -v $(NVCC))))../lib64)

.PHONY: bench bench-check

bench: $(BENCH)/bench all
	$(BENCH)/bench --tsv $(BENCH_TSV)

# Needs no GPU.
bench-check: $(BENCH)/bench
	$< --check-on-cpu

$(BENCH)/bench: $(BENCH_OBJECTS) $(BUILD)/librdslc.a $(BUILD)/librdsl.a
	$(NVCC) -arch=$(BENCH_ARCH) --no-device-link $^ -Xlinker -s,-rpath,$(CUDA_LIBRARIES) -o $@

$(BENCH_OBJECTS): $(BUILD)/%.o: % | $(CCCL)
	@mkdir -p $(@D)
	$(NVCC) $(BENCH_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/cccl/include/cccl:
	micromamba create --yes --quiet --no-deps --channel conda-forge --prefix $(abspath $(BUILD)/cccl) 'cccl>=3.2'

-include $(wildcard $(BENCH_OBJECTS:.o=.d))
