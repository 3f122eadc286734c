#include "runtime/module.h"

#include <stdlib.h>
#include <string.h>

/* Every kernel is found now, as a driver that loads lazily might otherwise wait inside a launch. */
static rdsl_status load_code(rdsl_module *module, rdsl_error *error) {
    Device *device = module->context->device;
    const Description *description = &module->description;
    size_t bytes = strlen(description->ptx) + 1;
    module->ptx = malloc(bytes);
    module->functions = calloc(description->info.kernel_count + 1, sizeof *module->functions);
    if (!module->ptx || !module->functions) return fail_out_of_memory(error);
    memcpy(module->ptx, description->ptx, bytes);
    void *code;
    TRY(device->ops->load(device, module->ptx, &code, error));
    module->code = code;
    for (size_t i = 0; i < description->info.kernel_count; i++)
        TRY(device->ops->find(device, code, kernel_at(description, i)->entry, &module->functions[i], error));
    return RDSL_OK;
}

static rdsl_status fill_module(rdsl_module *module, rdsl_context *context, const char *text,
                               rdsl_error *error) {
    TRY(rdsl_read_description(text, &module->description, error));
    if (!context) return RDSL_OK;
    module->context = context;
    atomic_fetch_add(&context->references, 1);
    bool entered;
    TRY(enter_device(context->device, &entered, error));
    return leave_device(context->device, entered, load_code(module, error));
}

rdsl_status rdsl_module_load(rdsl_context *context, const char *text, rdsl_module **module,
                             rdsl_error *error) {
    REQUIRE_POINTER(module);
    *module = NULL;
    REQUIRE_POINTER(text);
    rdsl_module *made = calloc(1, sizeof *made);
    if (!made) return fail_out_of_memory(error);
    atomic_init(&made->references, 1);
    rdsl_status status = fill_module(made, context, text, error);
    if (status == RDSL_OK)
        *module = made;
    else
        rdsl_module_free(made);
    return status;
}

void rdsl_module_free(rdsl_module *module) {
    if (!module || atomic_fetch_sub(&module->references, 1) > 1) return;
    if (module->code) {
        Device *device = module->context->device;
        bool entered;
        rdsl_status status = enter_device(device, &entered, NULL);
        device->ops->unload(device, module->code);
        leave_device(device, entered, status);
    }
    rdsl_context_free(module->context);
    rdsl_free_description(&module->description);
    free(module->functions);
    free(module->ptx);
    free(module);
}

const rdsl_module_info *rdsl_module_describe(const rdsl_module *module) {
    return module ? &module->description.info : NULL;
}
