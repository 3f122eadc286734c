"""What a module says of its kernels, copied out of the runtime, and how a call's arguments meet it."""

import inspect
import keyword
import re
from collections.abc import Callable, Iterable, Mapping
from ctypes import addressof, string_at
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from . import _native
from ._native import Access, runtime
from ._packing import unpack
from ._types import Field, Layout, tuple_maker

# A call's arguments, by the names of their parameters and sizes.
Arguments = dict[str, Any]


class Choice(NamedTuple):
    name: str
    options: tuple[str, ...]


class Dimension(NamedTuple):
    """An operand of the module's plan, plus a constant."""

    operand: str
    offset: int

    @property
    def size(self) -> str | None:
        """The size, or the i64 value, that an array's length here settles."""
        return self.operand if self.operand.isidentifier() else None

    def __str__(self) -> str:
        if self.operand.startswith("$"):
            return "?"
        return f"{self.operand}{self.offset:+}" if self.offset else self.operand


@dataclass(frozen=True, slots=True, eq=False)
class Param:
    index: int
    name: str
    access: Access
    layout: Layout
    dimensions: tuple[Dimension, ...]
    counted_by: int | None
    written: bool
    zeroed: bool  # when the package allocates it, since the kernel may leave some of its bytes
    default: Any  # None if there is none
    leading: bool  # its first dimension is any number of axes
    choice: Choice | None
    strided: bool
    is_list: bool

    @property
    def type_text(self) -> str:
        dimensions = [f"{each}{'...' * (self.leading and not at)}" for at, each in enumerate(self.dimensions)]
        brackets = f"[{', '.join(dimensions)}]" if dimensions else ""
        return (
            f"{brackets}{'[]' * self.is_list}{(self.choice or self.layout).name}{' strided' * self.strided}"
        )

    def member(self, at: int) -> "Param":
        """One array of a list, which may have any rank."""
        return replace(self, name=f"{self.name}[{at}]", leading=True, is_list=False)

    def __str__(self) -> str:
        access = f"{self.access.name.lower()} " if self.written else ""
        default = "" if self.default is None else f" = {self.default}"
        return f"{access}{self.name}: {self.type_text}{default}"


def sizes_in(params: Iterable[Param]) -> set[str]:
    """What the shapes of these parameters settle."""
    return {each.size for param in params for each in param.dimensions if each.size}


@dataclass(frozen=True)
class Signature:
    name: str
    params: tuple[Param, ...]
    sizes: tuple[str, ...]
    plan: Mapping[str, list[str]]  # the operation and the operands of each `let` line
    address: int  # of the rdsl_signature, which lasts as long as the program

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.params))})"

    @cached_property
    def by_name(self) -> dict[str, Param]:
        return {param.name: param for param in self.params}

    @cached_property
    def inputs(self) -> list[Param]:
        return [param for param in self.params if param.access is not Access.OUT]

    @cached_property
    def outputs(self) -> list[Param]:
        return [param for param in self.params if param.written]

    @cached_property
    def shaping(self) -> set[str]:
        """The sizes, and the i64 values, on which a shape may depend."""
        waiting, seen = [each.operand for param in self.params for each in param.dimensions], set()
        while waiting:
            if (operand := waiting.pop()) not in seen:
                seen.add(operand)
                waiting += self.plan.get(operand, [""])[1:]
        return set(self.sizes) | set(filter(str.isidentifier, seen))

    @cached_property
    def _optional(self) -> set[str]:
        names = {
            param.name for param in self.params if param.access is Access.OUT or param.default is not None
        }
        return names | set(self.sizes) | sizes_in(self.params)

    @cached_property
    def _keywords(self) -> dict[str, str]:
        names = [*self.by_name, *self.sizes]
        return {_python_name(name): name for name in names} | {name: name for name in names}

    def arrays_in(self, arguments: Arguments) -> list[Param]:
        return [p for p in self.params if p.access is not Access.VALUE and p.name in arguments]

    def fresh_in(self, arguments: Arguments) -> list[Param]:
        """The outputs that the package allocates."""
        return [param for param in self.outputs if param.name not in arguments]

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Arguments:
        """In the order of the call. None stands for an argument that is left out."""
        if len(args) > len(self.inputs):
            raise TypeError(f"{self} takes {len(self.inputs)} inputs, not {len(args)}; outputs go by keyword")
        arguments = {param.name: value for param, value in zip(self.inputs, args, strict=False)}
        for word, value in kwargs.items():
            if word not in self._keywords:
                raise TypeError(f"{self} has no parameter or size '{word}'")
            if self._keywords[word] in arguments:
                raise TypeError(f"{self} got two arguments for '{word}'")
            arguments[self._keywords[word]] = value
        for param in self.inputs:
            if param.name not in arguments and param.name not in self._optional:
                raise TypeError(f"{self} needs an argument for '{param.name}'")
        return {name: v for name, v in arguments.items() if v is not None or name not in self._optional}

    def with_defaults(self, arguments: Arguments) -> Arguments:
        """A default gives way to a shape that settles its parameter."""
        missing = [p for p in self.inputs if p.default is not None and p.name not in arguments]
        settled = sizes_in(self.arrays_in(arguments)) if missing else ()
        return arguments | {param.name: param.default for param in missing if param.name not in settled}

    @cached_property
    def results(self) -> Callable[[Iterable[Any]], Any]:
        """Makes what a call returns of its outputs."""
        if len(self.outputs) > 1:
            return tuple_maker("Results", tuple(param.name for param in self.outputs))
        return lambda outputs: next(iter(outputs), None)

    def outputs_of(self, results: Any) -> Arguments:
        outputs = results if len(self.outputs) > 1 else [results]
        return {param.name: output for param, output in zip(self.outputs, outputs, strict=False)}

    def for_inspect(self) -> inspect.Signature:
        def described(name: str, annotation: str, default: Any, positional: bool) -> inspect.Parameter:
            kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if positional else inspect.Parameter.KEYWORD_ONLY
            default = default if name in self._optional else inspect.Parameter.empty
            return inspect.Parameter(_python_name(name), kind, default=default, annotation=annotation)

        parameters = [
            *(described(param.name, param.type_text, param.default, True) for param in self.inputs),
            *(described(p.name, p.type_text, None, False) for p in self.params if p.access is Access.OUT),
            *(described(size, "i64", None, False) for size in self.sizes),
        ]
        # Unlike Python, RDSL lets a parameter with no default follow one that has one.
        return inspect.Signature(parameters, __validate_parameters__=False)


def _python_name(name: str) -> str:
    return name + "_" * keyword.iskeyword(name)


def _array_of(element: Layout, record: _native.Layout) -> Layout:
    if not element.fields:
        return replace(element, lengths=(record.length, *element.lengths))
    fields = tuple(Field(f"_{at}", element, at * element.size) for at in range(record.length))
    return Layout(record.name.decode(), record.type, record.size, fields, tuple)


def _read_layout(address: int, known: dict[int, Layout]) -> Layout:
    if address not in known:
        record = _native.Layout.from_address(address)
        if record.element:
            return _array_of(_read_layout(record.element, known), record)
        members = [pointer.contents for pointer in record.fields[: record.field_count]]
        fields = tuple(Field(m.name.decode(), _read_layout(m.layout, known), m.offset) for m in members)
        maker = tuple_maker("Struct", tuple(field.name for field in fields)) if fields else tuple
        known[address] = Layout(record.name.decode(), record.type, record.size, fields, maker)
    return known[address]


def _read_dimension(word: str) -> Dimension:
    named = re.fullmatch(r"(\w+)([+-]\d+)", word)
    return Dimension(named[1], int(named[2])) if named else Dimension(word, 0)


def _read_param(index: int, record: _native.Param, words: list[str], layouts: dict[int, Layout]) -> Param:
    layout = _read_layout(record.layout, layouts)
    choice = record.type_choice.contents if record.type_choice else None
    return Param(
        index,
        record.name.decode(),
        Access(record.access),
        layout,
        tuple(map(_read_dimension, words)),
        record.counted_by if record.counted_by >= 0 else None,
        record.access in (Access.OUT, Access.INOUT),
        not record.wholly_written,
        unpack(string_at(record.default_value, layout.size), layout) if record.default_value else None,
        bool(record.has_leading_axes),
        choice
        and Choice(choice.name.decode(), tuple(o.decode() for o in choice.options[: choice.option_count])),
        bool(record.is_strided),
        bool(record.is_list),
    )


def _read_signature(kernel: _native.Signature, text: str, layouts: dict[int, Layout]) -> Signature:
    """Traced sizes are symbols, so shapes are taken from the text: the runtime works out only numbers."""
    lines = [line.split() for line in text.partition("\n//! variant ")[0].splitlines()]
    words = [line[5:] for line in lines if line[:2] == ["//!", "param"]]
    records = [pointer.contents for pointer in kernel.params[: kernel.param_count]]
    return Signature(
        kernel.name.decode(),
        tuple(_read_param(i, each, words[i], layouts) for i, each in enumerate(records)),
        tuple(size.decode() for size in kernel.sizes[: kernel.size_count]),
        {line[2]: line[3:] for line in lines if line[:2] == ["//!", "let"]},
        addressof(kernel),
    )


def read_signatures(module: int, text: bytes) -> list[Signature]:
    info = runtime.rdsl_module_describe(module).contents
    parts = text.partition(b"\n.version")[0].decode(errors="replace").split("\n//! kernel ")[1:]
    layouts: dict[int, Layout] = {}
    kernels = zip(info.kernels[: info.kernel_count], parts, strict=True)
    return [_read_signature(pointer.contents, part, layouts) for pointer, part in kernels]
