/* Checks a call's types, settles its sizes, and checks every shape against them. */
#include <inttypes.h>
#include <string.h>

#include "runtime/kernel.h"

static void explain_shape(rdsl_error *error, const int64_t *lengths, int rank) {
    for (int i = 0; i < rank; i++) rdsl_explain(error, "%s%" PRId64, i ? ", " : "[", lengths[i]);
    rdsl_explain(error, "%s", rank ? "]" : "[]");
}

static void explain_argument(const rdsl_kernel *kernel, const rdsl_call *call, size_t index,
                             rdsl_error *error) {
    rdsl_explain(error, "'%s' has shape ", parameter_at(kernel->description, index)->about.name);
    explain_shape(error, call->args[index].shape, call->args[index].rank);
}

static void explain_binding(const rdsl_kernel *kernel, const rdsl_call *call, size_t size,
                            SizeBinding binding, rdsl_error *error) {
    const char *name = kernel->description->sizes[size].name;
    if (binding.source == BOUND_BY_CALLER) {
        rdsl_explain(error, "%s is given as %" PRId64, name, binding.value);
        return;
    }
    explain_argument(kernel, call, (size_t)binding.source, error);
    rdsl_explain(error, ", which makes %s %" PRId64, name, binding.value);
}

/* ---- Types ---- */

static rdsl_status refuse_type(const rdsl_param *param, const rdsl_arg *arg, rdsl_error *error) {
    const rdsl_layout *given = rdsl_type_layout(arg->type);
    rdsl_fail(error, RDSL_WRONG_TYPE, "'%s' must be of type %s", param->name, param->layout->name);
    if (param->layout->type == RDSL_STRUCT) rdsl_explain(error, " (%zu bytes)", param->layout->size);
    if (arg->type == RDSL_STRUCT)
        rdsl_explain(error, ", not a struct of %zu bytes", arg->struct_size);
    else
        rdsl_explain(error, ", not %s", given ? given->name : "an unknown type");
    return RDSL_WRONG_TYPE;
}

static rdsl_status check_argument(const Parameter *param, const rdsl_arg *arg, bool asking,
                                  rdsl_error *error) {
    const rdsl_param *about = &param->about;
    if (about->access == RDSL_VALUE && !arg->data) {
        if (asking || param->size >= 0) return RDSL_OK;
        return rdsl_fail(error, RDSL_INVALID_ARGUMENT, "the value of '%s' is missing: its address is NULL",
                         about->name);
    }
    if (asking && about->access == RDSL_OUT && !arg->shape) return RDSL_OK;
    if (arg->type != about->layout->type ||
        (arg->type == RDSL_STRUCT && arg->struct_size != about->layout->size))
        return refuse_type(about, arg, error);
    if (!arg->shape) return RDSL_OK;
    if (arg->rank != about->rank)
        return rdsl_fail(error, RDSL_WRONG_SHAPE, "'%s' must have %d dimension%s, but its shape has %d",
                         about->name, about->rank, about->rank == 1 ? "" : "s", arg->rank);
    for (int i = 0; i < arg->rank; i++)
        if (arg->shape[i] < 0)
            return rdsl_fail(error, RDSL_WRONG_SHAPE, "the shape of '%s' has a negative length, %" PRId64,
                             about->name, arg->shape[i]);
    return RDSL_OK;
}

static rdsl_status check_arguments(const KernelDescription *description, const rdsl_call *call, bool asking,
                                   rdsl_error *error) {
    const rdsl_signature *signature = &description->signature;
    if (call->arg_count != signature->param_count)
        return rdsl_fail(error, RDSL_INVALID_ARGUMENT, "kernel '%s' takes %zu argument%s, not %zu",
                         signature->name, signature->param_count, signature->param_count == 1 ? "" : "s",
                         call->arg_count);
    if (call->arg_count) REQUIRE_POINTER(call->args);
    for (size_t i = 0; i < call->arg_count; i++)
        TRY(check_argument(parameter_at(description, i), &call->args[i], asking, error));
    return RDSL_OK;
}

/* ---- Sizes ---- */

static rdsl_status refuse_binding(const rdsl_kernel *kernel, const rdsl_call *call, size_t size,
                                  SizeBinding binding, rdsl_error *error) {
    bool is_first = kernel->bindings[size].source == UNBOUND;
    rdsl_fail(error, RDSL_WRONG_SHAPE, "%s", is_first ? "a size cannot be negative: " : "shapes disagree: ");
    if (!is_first) {
        explain_binding(kernel, call, size, kernel->bindings[size], error);
        rdsl_explain(error, ", but ");
    }
    explain_binding(kernel, call, size, binding, error);
    return RDSL_WRONG_SHAPE;
}

static inline rdsl_status bind_size(rdsl_kernel *kernel, const rdsl_call *call, size_t size,
                                    SizeBinding binding, rdsl_error *error) {
    SizeBinding *bound = &kernel->bindings[size];
    if (bound->source == UNBOUND && (binding.value >= 0 || kernel->description->sizes[size].param >= 0))
        *bound = binding;
    if (bound->source != UNBOUND && bound->value == binding.value) return RDSL_OK;
    return refuse_binding(kernel, call, size, binding, error);
}

static rdsl_status bind_named_size(rdsl_kernel *kernel, const rdsl_call *call, const rdsl_size *size,
                                   rdsl_error *error) {
    const KernelDescription *description = kernel->description;
    REQUIRE_POINTER(size->name);
    for (size_t i = 0; i < description->size_count; i++)
        if (!description->sizes[i].is_hidden && strcmp(size->name, description->sizes[i].name) == 0)
            return bind_size(kernel, call, i, (SizeBinding){size->value, BOUND_BY_CALLER}, error);
    return rdsl_fail(error, RDSL_INVALID_ARGUMENT, "kernel '%s' has no size '%.200s'",
                     description->signature.name, size->name);
}

static rdsl_status bind_argument(rdsl_kernel *kernel, const rdsl_call *call, size_t index,
                                 rdsl_error *error) {
    const Parameter *param = parameter_at(kernel->description, index);
    const rdsl_arg *arg = &call->args[index];
    if (param->size >= 0 && arg->data) {
        SizeBinding given = {.source = BOUND_BY_CALLER};
        memcpy(&given.value, arg->data, sizeof given.value);
        return bind_size(kernel, call, (size_t)param->size, given, error);
    }
    for (int i = 0; arg->shape && i < param->about.rank; i++) {
        const ArrayDimension *dimension = &param->dimensions[i];
        SizeBinding implied = {wrapping_sub(arg->shape[i], dimension->offset), (int)index};
        if (dimension->size >= 0) TRY(bind_size(kernel, call, (size_t)dimension->size, implied, error));
    }
    return RDSL_OK;
}

/* A stride of -1 stands for the dense one. Others that are negative are refused with the array's address. */
static rdsl_status bind_hidden(rdsl_kernel *kernel, const rdsl_arg *arg, const Parameter *param,
                               rdsl_error *error) {
    for (int i = 0; param->about.is_strided && i < param->about.rank - 1; i++) {
        bool matters = arg->strides && arg->strides[i] >= 0 && !(arg->shape && arg->shape[i] <= 1);
        kernel->bindings[param->hidden[i]].value = matters ? arg->strides[i] : -1;
    }
    if (!param->about.is_list) return RDSL_OK;
    const ArrayDimension *length = param->dimensions;
    int64_t count =
        length->size >= 0 ? kernel->bindings[length->size].value : kernel->plan.slots[length->slot];
    if (arg->shape && arg->shape[0] != count) count = 0; /* it is refused with the other shapes */
    return rdsl_measure_list(&param->about, arg, count, &kernel->bindings[param->hidden[0]].value, error);
}

static rdsl_status bind_sizes(rdsl_kernel *kernel, const rdsl_call *call, rdsl_error *error) {
    const KernelDescription *description = kernel->description;
    for (size_t i = 0; i < description->size_count; i++) kernel->bindings[i].source = UNBOUND;
    if (call->size_count) REQUIRE_POINTER(call->sizes);
    for (size_t i = 0; i < call->size_count; i++) TRY(bind_named_size(kernel, call, &call->sizes[i], error));
    for (size_t i = 0; i < call->arg_count; i++) TRY(bind_argument(kernel, call, i, error));
    for (size_t i = 0; i < description->size_count; i++) {
        const SizeName *size = &description->sizes[i];
        if (kernel->bindings[i].source == UNBOUND && !size->is_hidden)
            return rdsl_fail(error, RDSL_WRONG_SHAPE, "the %s '%s' is missing: no argument's shape gives it",
                             size->param < 0 ? "size" : "value", size->name);
    }
    for (size_t i = 0; description->has_hidden_sizes && i < call->arg_count; i++)
        TRY(bind_hidden(kernel, &call->args[i], parameter_at(description, i), error));
    return RDSL_OK;
}

/* ---- Shapes ---- */

static rdsl_status refuse_shape(const rdsl_kernel *kernel, const rdsl_call *call, size_t index,
                                rdsl_error *error) {
    const rdsl_shape *wanted = &kernel->plan.shapes[index];
    rdsl_fail(error, RDSL_WRONG_SHAPE, "%s", "");
    explain_argument(kernel, call, index, error);
    rdsl_explain(error, ", but must have ");
    explain_shape(error, wanted->lengths, wanted->rank);
    for (size_t i = 0; i < kernel->description->size_count; i++) {
        if (!kernel->description->sizes[i].shapes_plan || kernel->description->sizes[i].is_hidden) continue;
        rdsl_explain(error, "; ");
        explain_binding(kernel, call, i, kernel->bindings[i], error);
    }
    return RDSL_WRONG_SHAPE;
}

rdsl_status rdsl_plan_call(rdsl_kernel *kernel, const rdsl_call *call, bool asking, rdsl_error *error) {
    REQUIRE_POINTER(call);
    TRY(check_arguments(kernel->description, call, asking, error));
    TRY(bind_sizes(kernel, call, error));
    TRY(rdsl_plan_shapes(kernel, asking, error));
    for (size_t i = 0; i < call->arg_count; i++) {
        const rdsl_shape *wanted = &kernel->plan.shapes[i];
        for (int axis = 0; call->args[i].shape && axis < wanted->rank; axis++)
            if (call->args[i].shape[axis] != wanted->lengths[axis])
                return refuse_shape(kernel, call, i, error);
    }
    return RDSL_OK;
}
