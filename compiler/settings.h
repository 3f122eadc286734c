/* The settings that a kernel is compiled with. */
#ifndef RDSL_SETTINGS_H
#define RDSL_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

typedef enum LoadModifier { LOAD_DEFAULT, LOAD_CA, LOAD_CG, LOAD_CS, LOAD_NC } LoadModifier;
typedef enum BlockAlgorithm { BLOCK_WARP_SHUFFLE, BLOCK_RAKING, BLOCK_TREE } BlockAlgorithm;
typedef enum ScanAlgorithm { SCAN_WARP_SCAN, SCAN_REDUCE_THEN_SCAN } ScanAlgorithm;
typedef enum LoadMethod {
    METHOD_UNSET,
    METHOD_DIRECT,
    METHOD_VECTORIZE,
    METHOD_TRANSPOSE,
    METHOD_WARP_TRANSPOSE
} LoadMethod;

/* A number that is 0 was left unset, and the lowering chooses it. */
typedef struct Settings {
    uint32_t block_size;
    uint32_t items_per_thread;
    uint32_t vector_length;
    uint32_t tiles_per_block;
    int64_t size_limit;
    LoadModifier load_modifier;
    BlockAlgorithm block_algorithm;
    LoadMethod load_keys_method, load_values_method;
    ScanAlgorithm scan_algorithm;
    bool bounds_checks, fast_math;
    const char *launch_defaults; /* the launching keys that were given, as "key=value,key=value", or NULL */
} Settings;

#endif
