# heap.c stands between these programs and the allocator.
$(filter $(BUILD)/tests/runtime/%,$(TEST_PROGRAMS)): \
	TEST_LIBS += $(patsubst %,-Wl$(comma)--wrap=%,malloc calloc realloc aligned_alloc posix_memalign free)
comma := ,

CUDA_HOME ?= /usr/local/cuda
$(BUILD)/tests/runtime/test_declarations.o: \
	OWN_CFLAGS := -isystem $(CUDA_HOME)/include -DCUDA_STUB='"$(CUDA_HOME)/lib64/stubs/libcuda.so"'
