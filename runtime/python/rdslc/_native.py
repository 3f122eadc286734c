"""rdsl.h and rdslc.h, as far as the package uses them. librdsl is part of the extension."""

import os
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    addressof,
    c_char,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_void_p,
)
from enum import IntEnum
from typing import Any

from . import _extension
from ._errors import exception_for

MAX_RANK = 4
MAX_LIST = 4096
DEVICE_CUDA = 1
COMPILER_OUT_OF_MEMORY = 3


class Access(IntEnum):
    VALUE = 0
    IN = 1
    OUT = 2
    INOUT = 3


class ErrorRecord(Structure):
    _fields_ = (("status", c_int), ("message", c_char * 2044))


class DeviceInfo(Structure):
    _fields_ = (
        ("kind", c_int),
        ("ordinal", c_int),
        ("name", c_char_p),
        ("fallback_reason", c_char_p),
        ("architecture", c_int),
    )


class Field(Structure):
    _fields_ = (("name", c_char_p), ("layout", c_void_p), ("offset", c_size_t))


class Layout(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("size", c_size_t),
        ("alignment", c_size_t),
        ("field_count", c_size_t),
        ("fields", POINTER(POINTER(Field))),
        ("element", c_void_p),
        ("length", c_size_t),
    )


class TypeChoice(Structure):
    _fields_ = (("name", c_char_p), ("option_count", c_size_t), ("options", POINTER(c_char_p)))


class Param(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("access", c_int),
        ("layout", c_void_p),
        ("rank", c_int),
        ("dimensions", c_char_p * MAX_RANK),
        ("counted_by", c_int),
        ("wholly_written", c_int),
        ("default_value", c_void_p),
        ("has_leading_axes", c_int),
        ("type_choice", POINTER(TypeChoice)),
        ("is_strided", c_int),
        ("is_list", c_int),
    )


class Signature(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("block_size", c_int),
        ("param_count", c_size_t),
        ("params", POINTER(POINTER(Param))),
        ("size_count", c_size_t),
        ("sizes", POINTER(c_char_p)),
    )


class ModuleInfo(Structure):
    _fields_ = (
        ("format", c_int),
        ("source", c_char_p),
        ("kernel_count", c_size_t),
        ("kernels", POINTER(POINTER(Signature))),
    )


class Arg(Structure):
    _fields_ = (
        ("type", c_int),
        ("rank", c_int),
        ("data", c_void_p),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("struct_size", c_size_t),
    )


class Size(Structure):
    _fields_ = (("name", c_char_p), ("value", c_int64))


class Call(Structure):
    _fields_ = (("args", c_void_p), ("arg_count", c_size_t), ("sizes", c_void_p), ("size_count", c_size_t))


class Shape(Structure):
    _fields_ = (("rank", c_int), ("lengths", c_int64 * MAX_RANK), ("bytes", c_size_t))


class LaunchInfo(Structure):
    _fields_ = (
        ("grid_size", c_int64),
        ("block_size", c_int64),
        ("launches", c_int64),
        ("barrier_mode", c_char_p),
        ("shared_bytes", c_size_t),
        ("workspace_bytes", c_size_t),
        ("variant", c_int64),
    )


Import = CFUNCTYPE(c_void_p, c_void_p, c_char_p, POINTER(c_size_t), POINTER(c_char_p))


class Options(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("path", c_char_p),
        ("arch", c_char_p),
        ("defines", POINTER(c_char_p)),
        ("define_count", c_size_t),
        ("settings", POINTER(c_char_p)),
        ("setting_count", c_size_t),
        ("emit", c_int),
        ("for_checking", c_int),
        ("pass_name", c_char_p),
        ("allocator", c_void_p),
        ("read_import", Import),
        ("import_context", c_void_p),
        ("strided", POINTER(c_char_p)),
        ("strided_count", c_size_t),
    )


class Diagnostic(Structure):
    _fields_ = (
        ("severity", c_int),
        ("line", c_uint32),
        ("column", c_uint32),
        ("end_line", c_uint32),
        ("end_column", c_uint32),
        ("message", c_char_p),
        ("hint", c_char_p),
        ("path", c_char_p),
    )


AllGather = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_size_t)


def _open(path: str, functions: dict[str, tuple[Any, ...]]) -> CDLL:
    """Each function is given as its result's type, then its parameters'."""
    library = CDLL(path)
    for symbol, (result, *parameters) in functions.items():
        function = getattr(library, symbol)
        function.restype, function.argtypes = result, parameters
    return library


_ADDRESS = c_void_p
runtime = _open(
    _extension.__file__,
    {
        "rdsl_version": (c_char_p,),
        "rdsl_status_name": (c_char_p, c_int),
        "rdsl_context_create": (c_int, c_char_p, _ADDRESS, _ADDRESS),
        "rdsl_context_device": (POINTER(DeviceInfo), _ADDRESS),
        "rdsl_stream_id": (c_int, _ADDRESS, _ADDRESS, _ADDRESS, _ADDRESS),
        "rdsl_alloc": (c_int, _ADDRESS, c_size_t, _ADDRESS, _ADDRESS),
        "rdsl_free": (None, _ADDRESS, _ADDRESS),
        "rdsl_copy_to_device": (c_int, _ADDRESS, _ADDRESS, _ADDRESS, _ADDRESS, c_size_t, _ADDRESS),
        "rdsl_copy_to_host": (c_int, _ADDRESS, _ADDRESS, _ADDRESS, _ADDRESS, c_size_t, _ADDRESS),
        "rdsl_module_load": (c_int, _ADDRESS, c_char_p, _ADDRESS, _ADDRESS),
        "rdsl_module_free": (None, _ADDRESS),
        "rdsl_module_describe": (POINTER(ModuleInfo), _ADDRESS),
        "rdsl_kernel_create": (c_int, _ADDRESS, c_char_p, c_char_p, _ADDRESS, _ADDRESS),
        "rdsl_kernel_free": (None, _ADDRESS),
        "rdsl_kernel_written": (c_int, _ADDRESS, _ADDRESS, _ADDRESS, _ADDRESS),
        "rdsl_kernel_shapes": (c_int, _ADDRESS, _ADDRESS, _ADDRESS, _ADDRESS),
        "rdsl_kernel_plan": (c_int, _ADDRESS, _ADDRESS, _ADDRESS, _ADDRESS),
        "rdsl_kernel_workspace_size": (c_int, _ADDRESS, _ADDRESS, _ADDRESS, _ADDRESS),
        "rdsl_kernel_lend_workspace": (None, _ADDRESS, _ADDRESS, c_size_t),
        "rdsl_kernel_set_processes": (c_int, _ADDRESS, c_int, c_int, AllGather, _ADDRESS, _ADDRESS),
        "rdsl_launch": (c_int, _ADDRESS, _ADDRESS, _ADDRESS, _ADDRESS),
        "rdsl_wait": (c_int, _ADDRESS, _ADDRESS, _ADDRESS),
    },
)
compiler = _open(
    os.path.join(os.path.dirname(_extension.__file__), "librdslc.so"),
    {
        "rdslc_compile": (c_int, c_char_p, c_size_t, _ADDRESS, _ADDRESS),
        "rdslc_arch_for": (c_char_p, c_int),
        "rdslc_result_free": (None, _ADDRESS),
        "rdslc_result_output": (c_char_p, _ADDRESS),
        "rdslc_result_explanation": (c_char_p, _ADDRESS, c_char_p, c_size_t, c_int),
        "rdslc_result_report": (c_char_p, _ADDRESS, c_int),
        "rdslc_result_diagnostic_count": (c_size_t, _ADDRESS),
        "rdslc_result_diagnostic": (POINTER(Diagnostic), _ADDRESS, c_size_t),
    },
)

VERSION: str = runtime.rdsl_version().decode()


def call(function: Any, *arguments: object) -> None:
    """Calls a function whose last parameter is an rdsl_error, and raises its failure."""
    error = ErrorRecord()
    if function(*arguments, addressof(error)):
        raise exception_for(runtime.rdsl_status_name(error.status), error.message)


def create(function: Any, *arguments: object) -> int:
    """The same for a function that makes something, whose address this returns."""
    made = c_void_p()
    call(function, *arguments, addressof(made))
    return made.value or 0


def c_string(text: str | bytes) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"a NUL character in {text[:60]!r}")
    return encoded
