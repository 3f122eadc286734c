/* Structs are written without their padding, and bf16 as the f32 that it loads as. */
#include <inttypes.h>
#include <stdlib.h>

#include "compiler/cli/formats.h"
#include "compiler/cli/heap.h"
#include "compiler/cli/npy_header.h"

enum { DATA_ALIGNMENT = 64 };

static void describe_type(char **text, const rdsl_layout *layout) {
    if (layout->type != RDSL_STRUCT) {
        cli_append(text, "'%c%s'", layout->size == 1 ? '|' : '<',
                   npy_type_code(layout->type == RDSL_BF16 ? RDSL_F32 : layout->type));
        return;
    }
    cli_append(text, "[");
    for (size_t i = 0; i < layout->field_count; i++) {
        cli_append(text, "%s('%s', ", i ? ", " : "", layout->fields[i]->name);
        describe_type(text, layout->fields[i]->layout);
        cli_append(text, ")");
    }
    cli_append(text, "]");
}

static void write_header(FILE *stream, const HostArray *array) {
    char *text = cli_format("{'descr': ");
    describe_type(&text, array->layout);
    cli_append(&text, ", 'fortran_order': False, 'shape': (");
    for (int k = 0; k < array->rank; k++) cli_append(&text, "%" PRId64 ",", array->shape[k]);
    cli_append(&text, "), }");
    unsigned char version[2] = {strlen(text) + DATA_ALIGNMENT < UINT16_MAX ? 1 : 2, 0};
    size_t length_bytes = version[0] == 1 ? 2 : 4, start = strlen(NPY_MAGIC) + sizeof version + length_bytes;
    size_t length = (start + strlen(text) + DATA_ALIGNMENT) / DATA_ALIGNMENT * DATA_ALIGNMENT - start;
    fputs(NPY_MAGIC, stream);
    fwrite(version, 1, sizeof version, stream);
    fwrite(&length, 1, length_bytes, stream);
    fprintf(stream, "%-*s\n", (int)length - 1, text);
    free(text);
}

static void write_item(FILE *stream, const rdsl_layout *layout, const char *item) {
    if (layout->type == RDSL_BF16) fwrite("\0", 1, 2, stream);
    if (layout->type != RDSL_STRUCT) fwrite(item, 1, layout->size, stream);
    for (size_t i = 0; i < layout->field_count; i++)
        write_item(stream, layout->fields[i]->layout, item + layout->fields[i]->offset);
}

void npy_write(FILE *stream, const HostArray *array) {
    write_header(stream, array);
    if (array->layout->type != RDSL_STRUCT && array->layout->type != RDSL_BF16)
        fwrite(array->data, 1, host_array_bytes(array), stream);
    else
        for (size_t i = 0; i < array->count; i++)
            write_item(stream, array->layout, host_array_item(array, i));
}
