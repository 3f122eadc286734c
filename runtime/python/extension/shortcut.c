/* The usual call: arrays of one library that need no copy, passed as an earlier call passed them.
 * _shortcuts.py records such calls. Whatever is out of the ordinary is declined before the launch, and left
 * to the general path in Python, which has the messages. */
#include "runtime/python/extension/extension.h"

#include <string.h>

#include "runtime/python/extension/dlpack.h"

enum { MOST_ARGUMENTS = 64, MOST_AXES = 12 };

/* The fields of the named tuples in _shortcuts.py. */
enum {
    SIGNATURE,
    POSITIONAL,
    KEYWORDS,
    DEFAULTS,
    STEPS,
    FRESH,
    MEMORY,
    PLACE,
    CONTEXT,
    HANDLES,
    WAITS,
    GATE,
    STREAM,
    STORAGE,
    ADDRESS,
    FINISH
};
enum { STEP_KINDS, STEP_TARGET, STEP_CONVERT, STEP_EXCHANGE, STEP_DLPACK_TYPE, STEP_VIEWS_ONLY };
enum { FRESH_PARAM, FRESH_ALLOCATE, FRESH_ALLOCATE_ZEROED, FRESH_DTYPE };
/* Those of Gate and Storage in _memory.py, and of Handle.parts. */
enum { GATE_ADMITS, GATE_ALARMS, GATE_FLAG, GATE_HEEDS_FLAG };
enum { STORAGE_IS_LAZY, STORAGE_OF, STORAGE_START, STORAGE_BYTES };
enum { HANDLE_POINTER, HANDLE_ACQUIRE, HANDLE_RELEASE };

typedef struct Array {
    PyObject *object;  /* NULL for a value, and for an output until it is allocated */
    PyObject *members; /* of a list, as a tuple that no other thread can change */
    int leading_count;
    int64_t leading[MOST_AXES];
    int64_t shape[RDSL_MAX_RANK], strides[RDSL_MAX_RANK];
} Array;

typedef struct Call {
    PyObject *shortcut;
    const rdsl_signature *signature;
    long place;
    bool has_views;
    rdsl_call native;
    rdsl_arg args[MOST_ARGUMENTS];
    rdsl_size sizes[MOST_ARGUMENTS];
    Array arrays[MOST_ARGUMENTS];
    PyObject *owned[2 * MOST_ARGUMENTS + 8];
    size_t owned_count;
} Call;

static PyObject *parts_name;

bool prepare_shortcuts(void) {
    return (parts_name = PyUnicode_InternFromString("parts")) != NULL;
}

static PyObject *item(PyObject *tuple, Py_ssize_t index) {
    return PyTuple_GetItem(tuple, index);
}

static long number(PyObject *tuple, Py_ssize_t index) {
    return PyLong_AsLong(item(tuple, index));
}

/* Keeps a new reference until the call ends. */
static PyObject *own(Call *call, PyObject *object) {
    if (object) call->owned[call->owned_count++] = object;
    return object;
}

/* Calls a function of one argument that gives an address. */
static bool ask_address(PyObject *function, PyObject *argument, void **address) {
    PyObject *answer = PyObject_CallFunctionObjArgs(function, argument, NULL);
    if (!answer) return false;
    *address = PyLong_AsVoidPtr(answer);
    Py_DECREF(answer);
    return *address || !PyErr_Occurred();
}

/* ---- Arguments ---- */

/* An array as its library describes it. */
typedef struct Described {
    char *address;
    int rank;
    int64_t shape[MOST_AXES], strides[MOST_AXES];
    int64_t items;
    bool is_dense;
} Described;

static bool is_of_kind(PyObject *step, PyObject *object) {
    return object && PySet_Contains(item(step, STEP_KINDS), (PyObject *)Py_TYPE(object)) == 1;
}

static bool is_at(const DlpackTensor *tensor, long place) {
    if (place == HOST) return tensor->device_type == DLPACK_CPU;
    return (tensor->device_type == DLPACK_CUDA || tensor->device_type == DLPACK_CUDA_MANAGED) &&
           tensor->device_id == place;
}

/* Returns the end of its memory, or 0 if it has a negative stride. */
static uintptr_t read_tensor(const DlpackTensor *tensor, Described *array) {
    int64_t items = 1, reach = 1;
    array->address = tensor->data + tensor->byte_offset;
    array->rank = tensor->rank;
    array->is_dense = true;
    for (int axis = tensor->rank; axis-- > 0; items *= tensor->shape[axis]) {
        array->shape[axis] = tensor->shape[axis];
        array->strides[axis] = tensor->strides && tensor->shape[axis] != 1 ? tensor->strides[axis] : items;
        if (array->strides[axis] < 0) return 0;
        array->is_dense &= array->strides[axis] == items;
        reach += (array->shape[axis] - 1) * array->strides[axis];
    }
    array->items = items;
    array->is_dense |= items == 0;
    return items ? (uintptr_t)array->address + (size_t)reach * tensor->bits / 8 : 1;
}

/* Whether the array's storage holds its values, up to `end`. */
static bool has_memory(const Call *call, PyObject *object, uintptr_t end) {
    PyObject *ask = item(call->shortcut, STORAGE);
    if (ask == Py_None) return true;
    PyObject *lazy = PyObject_CallFunctionObjArgs(item(ask, STORAGE_IS_LAZY), object, NULL);
    PyObject *storage =
        lazy == Py_False ? PyObject_CallFunctionObjArgs(item(ask, STORAGE_OF), object, NULL) : NULL;
    void *start, *bytes;
    bool holds = storage && ask_address(item(ask, STORAGE_START), storage, &start) &&
                 ask_address(item(ask, STORAGE_BYTES), storage, &bytes) &&
                 end <= (uintptr_t)start + (uintptr_t)bytes;
    Py_XDECREF(lazy);
    Py_XDECREF(storage);
    return holds;
}

static bool describe(const Call *call, PyObject *step, PyObject *object, Described *array) {
    if (!is_of_kind(step, object)) return false;
    const DlpackExchange *exchange = PyLong_AsVoidPtr(item(step, STEP_EXCHANGE));
    DlpackTensor room;
    const DlpackTensor *tensor;
    PyObject *capsule = NULL;
    if (exchange && exchange->major == 1 && exchange->describe) {
        tensor = exchange->describe(object, &room) == 0 ? &room : NULL;
    } else {
        capsule = PyObject_CallFunctionObjArgs(item(step, STEP_CONVERT), object, NULL);
        tensor = capsule ? PyCapsule_GetPointer(capsule, "dltensor") : NULL;
    }
    bool fits = tensor && is_at(tensor, call->place) && tensor->lanes == 1 && tensor->rank <= MOST_AXES &&
                (tensor->type_code << 8 | tensor->bits) == number(step, STEP_DLPACK_TYPE);
    uintptr_t end = fits ? read_tensor(tensor, array) : 0;
    fits = end && (uintptr_t)array->address % (tensor->bits / 8U) == 0;
    Py_XDECREF(capsule);
    return fits && (array->items == 0 || (array->address && has_memory(call, object, end)));
}

/* Joins the leading axes, if one stride serves them all. */
static bool take_shape(const rdsl_param *param, const Described *given, Array *array) {
    int joined = given->rank - param->rank + 1;
    if (param->has_leading_axes ? joined < 0 : joined != 1) return false;
    if (param->rank == 0) return true;
    array->leading_count = joined;
    array->shape[0] = array->strides[0] = 1;
    for (int axis = joined; axis-- > 0; array->shape[0] *= given->shape[axis]) {
        array->leading[axis] = given->shape[axis];
        if (array->shape[0] == 1) array->strides[0] = given->strides[axis];
        bool follows = given->shape[axis] == 1 || given->strides[axis] == array->shape[0] * array->strides[0];
        if (!follows && !given->is_dense) return false;
    }
    for (int axis = 1; axis < param->rank; axis++) {
        array->shape[axis] = given->shape[joined + axis - 1];
        array->strides[axis] = given->strides[joined + axis - 1];
    }
    return true;
}

/* An array so far whose leading axes this parameter shares. */
static const Array *leader_of(const Call *call, const rdsl_param *param) {
    for (size_t i = 0; param->has_leading_axes && i < call->signature->param_count; i++) {
        const rdsl_param *other = call->signature->params[i];
        if (call->arrays[i].object && other->has_leading_axes &&
            strcmp(other->dimensions[0], param->dimensions[0]) == 0)
            return &call->arrays[i];
    }
    return NULL;
}

static bool leads_alike(const Array *a, const Array *b) {
    return a->leading_count == b->leading_count &&
           memcmp(a->leading, b->leading, (size_t)a->leading_count * sizeof *a->leading) == 0;
}

static bool take_array(Call *call, PyObject *step, size_t index, PyObject *object) {
    const rdsl_param *param = call->signature->params[index];
    Array *array = &call->arrays[index];
    Described given;
    if (!describe(call, step, object, &given) || !take_shape(param, &given, array)) return false;
    if (given.is_dense ? item(step, STEP_VIEWS_ONLY) == Py_True
                       : !param->is_strided || given.strides[given.rank - 1] != 1)
        return false;
    const Array *leader = leader_of(call, param);
    if (leader && !leads_alike(leader, array)) return false;
    array->object = object;
    call->args[index].data = given.address;
    call->args[index].shape = array->shape;
    call->args[index].strides = given.is_dense ? NULL : array->strides;
    call->has_views |= !given.is_dense;
    return true;
}

static bool take_list(Call *call, PyObject *step, size_t index, PyObject *object) {
    Array *array = &call->arrays[index];
    if (!PyList_Check(object) && !PyTuple_Check(object)) return false;
    array->members = own(call, PySequence_Tuple(object));
    Py_ssize_t count = array->members ? PyTuple_Size(array->members) : 0;
    Py_ssize_t bytes = count * (Py_ssize_t)(sizeof(rdsl_arg) + sizeof(int64_t));
    PyObject *room = array->members ? own(call, PyByteArray_FromStringAndSize(NULL, bytes + 1)) : NULL;
    if (!room) return false;
    rdsl_arg *members = (rdsl_arg *)PyByteArray_AsString(room);
    int64_t *lengths = (int64_t *)(members + count);
    for (Py_ssize_t at = 0; at < count; at++) {
        Described given;
        if (!describe(call, step, item(array->members, at), &given) || !given.is_dense) return false;
        lengths[at] = given.items;
        members[at] = blank_arg(call->signature->params[index]);
        members[at].data = given.address;
        members[at].shape = &lengths[at];
    }
    array->object = object;
    array->shape[0] = count;
    call->args[index].data = members;
    call->args[index].shape = array->shape;
    return true;
}

/* A step's target is a parameter's index, or the complement of a size's. */
static bool take_argument(Call *call, PyObject *step, PyObject *object) {
    long target = number(step, STEP_TARGET);
    const rdsl_param *param = target >= 0 ? call->signature->params[target] : NULL;
    if (object && param && param->access != RDSL_VALUE)
        return (param->is_list ? take_list : take_array)(call, step, (size_t)target, object);
    if (!is_of_kind(step, object)) return false;
    PyObject *packed = own(call, PyObject_CallFunctionObjArgs(item(step, STEP_CONVERT), object, NULL));
    const char *bytes = packed ? PyBytes_AsString(packed) : NULL;
    if (!bytes) return false;
    if (target >= 0) {
        call->args[target].data = bytes;
    } else {
        rdsl_size *size = &call->sizes[call->native.size_count++];
        size->name = call->signature->sizes[~target];
        memcpy(&size->value, bytes, sizeof size->value);
    }
    return true;
}

static void begin_call(Call *call) {
    call->signature = PyLong_AsVoidPtr(item(call->shortcut, SIGNATURE));
    call->place = number(call->shortcut, PLACE);
    call->has_views = false;
    call->native = (rdsl_call){call->args, call->signature->param_count, call->sizes, 0};
    for (size_t i = 0; i < call->signature->param_count; i++) {
        call->args[i] = blank_arg(call->signature->params[i]);
        call->arrays[i].object = call->arrays[i].members = NULL;
    }
}

/* The steps are for the positional arguments, the keywords and the defaults, in that order. */
static bool take_arguments(Call *call, PyObject *args, PyObject *kwargs) {
    PyObject *keywords = item(call->shortcut, KEYWORDS), *steps = item(call->shortcut, STEPS);
    Py_ssize_t positional = PyTuple_Size(args), given = positional + PyDict_Size(kwargs);
    if (positional != number(call->shortcut, POSITIONAL) || given != positional + PyTuple_Size(keywords))
        return false;
    begin_call(call);
    for (Py_ssize_t at = 0, count = PyTuple_Size(steps); at < count; at++) {
        PyObject *object = at < positional ? item(args, at)
                           : at < given    ? PyDict_GetItem(kwargs, item(keywords, at - positional))
                                           : item(item(call->shortcut, DEFAULTS), at - given);
        if (!take_argument(call, item(steps, at), object)) return false;
    }
    return true;
}

/* A list of the arrays so far that the kernel writes, or of those that it only reads. */
static PyObject *arrays_of(Call *call, bool written, bool opens_lists) {
    PyObject *found = own(call, PyList_New(0));
    for (size_t i = 0; found && i < call->signature->param_count; i++) {
        const Array *array = &call->arrays[i];
        if (!array->object || (call->signature->params[i]->access != RDSL_IN) != written) continue;
        if (opens_lists && array->members
                ? PyList_SetSlice(found, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, array->members)
                : PyList_Append(found, array->object))
            return NULL;
    }
    return found;
}

/* Takes over the reference. An exception counts as true. */
static bool is_true(PyObject *answer) {
    bool truth = !answer || PyObject_IsTrue(answer) != 0;
    Py_XDECREF(answer);
    return truth;
}

static bool is_plainly_admitted(const Call *call, PyObject *gate) {
    PyObject *alarms = item(gate, GATE_ALARMS), *flag = item(gate, GATE_FLAG);
    bool flagged = false;
    for (size_t i = 0; i < call->signature->param_count; i++) {
        const Array *array = &call->arrays[i];
        if (!array->object) continue;
        if (array->members || call->signature->params[i]->access != RDSL_IN) return false;
        flagged = flagged || (flag != Py_None && is_true(PyObject_GetAttr(array->object, flag)));
    }
    if (PyErr_Occurred() || (flagged && is_true(PyObject_CallNoArgs(item(gate, GATE_HEEDS_FLAG)))))
        return false;
    for (Py_ssize_t i = PyTuple_Size(alarms); i-- > 0;)
        if (is_true(PyObject_CallNoArgs(item(alarms, i)))) return false;
    return true;
}

static bool is_admitted(Call *call) {
    PyObject *gate = item(call->shortcut, GATE);
    if (is_plainly_admitted(call, gate)) return true;
    if (PyErr_Occurred()) return false;
    PyObject *read = arrays_of(call, false, true), *written = read ? arrays_of(call, true, true) : NULL;
    return written &&
           own(call, PyObject_CallFunctionObjArgs(item(gate, GATE_ADMITS), read, written, NULL)) == Py_True;
}

/* ---- Outputs ---- */

static PyObject *tuple_of(const int64_t *numbers, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *each = PyLong_FromLongLong(numbers[i]);
        if (!each || PyTuple_SetItem(tuple, i, each) < 0) Py_CLEAR(tuple);
    }
    return tuple;
}

/* Returns the rank. Structs are held as bytes, with one more axis. */
static int shape_to_allocate(const Call *call, size_t index, const rdsl_shape *flat, int64_t *shape) {
    const rdsl_param *param = call->signature->params[index];
    const Array *leader = leader_of(call, param);
    int rank = 0;
    for (int axis = 0; leader && axis < leader->leading_count; axis++) shape[rank++] = leader->leading[axis];
    for (int axis = leader != NULL; axis < flat->rank; axis++) shape[rank++] = flat->lengths[axis];
    if (param->layout->type == RDSL_STRUCT) shape[rank++] = (int64_t)param->layout->size;
    return rank;
}

static PyObject *allocate(Call *call, PyObject *fresh, const rdsl_shape *shapes, const int *written) {
    size_t index = (size_t)number(fresh, FRESH_PARAM);
    int64_t shape[MOST_AXES + RDSL_MAX_RANK], strides[MOST_AXES + RDSL_MAX_RANK];
    int rank = shape_to_allocate(call, index, &shapes[index], shape);
    uint64_t stride = 1;
    for (int axis = rank; axis-- > 0; stride *= shape[axis] ? (uint64_t)shape[axis] : 1)
        strides[axis] = (int64_t)stride;
    PyObject *lengths = tuple_of(shape, rank), *steps = lengths ? tuple_of(strides, rank) : NULL;
    PyObject *allocator = item(fresh, written[index] ? FRESH_ALLOCATE : FRESH_ALLOCATE_ZEROED);
    PyObject *output =
        steps ? PyObject_CallFunctionObjArgs(allocator, lengths, steps, item(fresh, FRESH_DTYPE), NULL)
              : NULL;
    Py_XDECREF(lengths);
    Py_XDECREF(steps);
    void *address;
    if (!own(call, output) || !ask_address(item(call->shortcut, ADDRESS), output, &address)) return NULL;
    call->args[index].data = address;
    return output;
}

static bool allocate_outputs(Call *call, rdsl_kernel *kernel) {
    PyObject *fresh = item(call->shortcut, FRESH), *outputs[MOST_ARGUMENTS];
    Py_ssize_t count = PyTuple_Size(fresh);
    rdsl_shape shapes[MOST_ARGUMENTS];
    int written[MOST_ARGUMENTS];
    bool are_always_written = true;
    for (Py_ssize_t i = 0; i < count; i++) {
        size_t index = (size_t)number(item(fresh, i), FRESH_PARAM);
        written[index] = call->signature->params[index]->wholly_written;
        are_always_written = are_always_written && written[index];
    }
    if (rdsl_kernel_shapes(kernel, &call->native, shapes, NULL) != RDSL_OK ||
        (!are_always_written && rdsl_kernel_written(kernel, &call->native, written, NULL) != RDSL_OK))
        return false;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!(outputs[i] = allocate(call, item(fresh, i), shapes, written))) return false;
    /* Only now, so that `leader_of` has seen none but the caller's arrays. */
    for (Py_ssize_t i = 0; i < count; i++)
        call->arrays[number(item(fresh, i), FRESH_PARAM)].object = outputs[i];
    return true;
}

static PyObject *results_of(Call *call) {
    PyObject *finish = item(call->shortcut, FINISH);
    if (PyLong_CheckExact(finish)) return Py_NewRef(call->arrays[PyLong_AsLong(finish)].object);
    PyObject *outputs = arrays_of(call, true, false);
    return outputs ? PyObject_CallFunctionObjArgs(finish, outputs, NULL) : NULL;
}

/* ---- The launch ---- */

/* As Handles.find does. A stream that a graph is capturing has no handle of its own. */
static PyObject *find_handle(Call *call, rdsl_stream *stream) {
    PyObject *shortcut = call->shortcut;
    uint64_t id = 0;
    if (call->place != HOST &&
        (!ask_address(item(shortcut, STREAM), item(shortcut, PLACE), stream) ||
         rdsl_stream_id(PyLong_AsVoidPtr(item(shortcut, CONTEXT)), *stream, &id, NULL) != RDSL_OK))
        return NULL;
    PyObject *serial = own(call, PyLong_FromUnsignedLongLong(id));
    PyObject *key = serial ? PyTuple_Pack(3, item(shortcut, MEMORY), item(shortcut, PLACE), serial) : NULL;
    return own(call, key) ? own(call, Py_XNewRef(PyDict_GetItem(item(shortcut, HANDLES), key))) : NULL;
}

static void unlock(PyObject *parts) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(PyObject_CallNoArgs(item(parts, HANDLE_RELEASE)));
    PyErr_Restore(type, value, traceback);
}

typedef enum Outcome { DECLINED, LAUNCHED, FAILED } Outcome;

/* No Python code runs between finding the handle and locking it, so it cannot have been retired. */
static Outcome launch_on_current_stream(Call *call) {
    rdsl_stream stream = NULL;
    PyObject *handle = find_handle(call, &stream);
    PyObject *parts = handle ? own(call, PyObject_GetAttr(handle, parts_name)) : NULL;
    if (!parts ||
        own(call, PyObject_CallFunctionObjArgs(item(parts, HANDLE_ACQUIRE), Py_False, NULL)) != Py_True)
        return DECLINED;
    rdsl_kernel *kernel = PyLong_AsVoidPtr(item(parts, HANDLE_POINTER));
    Outcome outcome = DECLINED;
    if (allocate_outputs(call, kernel)) {
        bool waits = item(call->shortcut, WAITS) == Py_True;
        outcome = launch_without_gil(kernel, stream, &call->native, waits) ? LAUNCHED : FAILED;
        /* The runtime refuses a view that interleaves with another array, and the general path copies it. */
        if (outcome == FAILED && call->has_views && PyErr_ExceptionMatches(PyExc_ValueError))
            outcome = DECLINED;
    }
    unlock(parts);
    return outcome;
}

static PyObject *try_shortcut(PyObject *shortcut, PyObject *args, PyObject *kwargs, bool *declined) {
    Call call;
    call.shortcut = shortcut;
    call.owned_count = 0;
    Outcome outcome = take_arguments(&call, args, kwargs) && is_admitted(&call)
                          ? launch_on_current_stream(&call)
                          : DECLINED;
    /* The general path will meet the same exception, unless it is such as that of Ctrl-C. */
    if (outcome == DECLINED && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    *declined = outcome == DECLINED && !PyErr_Occurred();
    PyObject *results = outcome == LAUNCHED ? results_of(&call) : NULL;
    while (call.owned_count) Py_DECREF(call.owned[--call.owned_count]);
    return results;
}

PyObject *take_shortcut(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (count != 3 || !PyTuple_Check(args[0]) || !PyTuple_Check(args[1]) || !PyDict_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "take_shortcut takes two tuples and a dictionary");
    for (Py_ssize_t i = 0; i < PyTuple_Size(args[0]); i++) {
        bool declined;
        PyObject *results = try_shortcut(item(args[0], i), args[1], args[2], &declined);
        if (!declined) return results;
    }
    return Py_NewRef(Py_NotImplemented);
}
