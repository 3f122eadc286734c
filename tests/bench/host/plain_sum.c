/* What the CPU device is set beside. */
#include <stddef.h>

float plain_sum(const float *x, size_t count) {
    float total = 0;
    for (size_t i = 0; i < count; i++) total += x[i];
    return total;
}
