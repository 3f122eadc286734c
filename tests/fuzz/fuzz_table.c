#include "tests/fuzz/array_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const columns[] = {NULL, "mass", "1", "2"};
    if (size < 2) return 0;
    HostArray array = array_for(data[0]);
    Problem problem = {0};
    TableRequest request = {columns[data[1] % 4], data[1] & 4};
    check_and_free(table_read((Slice){(const char *)data + 2, size - 2}, request, &array, &problem), &array,
                   &problem);
    return 0;
}
