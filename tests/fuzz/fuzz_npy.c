#include "tests/fuzz/array_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size) return 0;
    HostArray array = array_for(data[0]);
    Problem problem = {0};
    check_and_free(npy_read((Slice){(const char *)data + 1, size - 1}, &array, &problem), &array, &problem);
    return 0;
}
