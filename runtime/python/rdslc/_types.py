"""RDSL's types: the numbers as each library knows them, and structs as named tuples."""

import math
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

Shape = tuple[int, ...]


class NumberType(NamedTuple):
    dtype: str  # its name in NumPy, PyTorch and JAX
    bits: int
    dlpack_code: int
    code: str  # in the module `struct`, if it has one


NUMBER_TYPES = {
    "bool": NumberType("bool", 8, 6, "?"),
    **{f"i{8 << k}": NumberType(f"int{8 << k}", 8 << k, 0, code) for k, code in enumerate("bhiq")},
    **{f"u{8 << k}": NumberType(f"uint{8 << k}", 8 << k, 1, code) for k, code in enumerate("BHIQ")},
    **{f"f{16 << k}": NumberType(f"float{16 << k}", 16 << k, 2, code) for k, code in enumerate("efd")},
    "bf16": NumberType("bfloat16", 16, 4, ""),
    "f8e4m3": NumberType("float8_e4m3fn", 8, 10, ""),
    "f8e5m2": NumberType("float8_e5m2", 8, 12, ""),
}
TYPE_OF_DTYPE = {each.dtype: name for name, each in NUMBER_TYPES.items()}


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    """A number, a bool or a struct. Only a struct has fields.

    A field that is an array of numbers has its element's layout, with `lengths`. One of structs is a tuple.
    """

    name: str
    type: int
    size: int
    fields: tuple["Field", ...]
    make_tuple: Callable[[Iterable[Any]], Any]
    lengths: Shape = ()

    @property
    def count(self) -> int:
        return math.prod(self.lengths)

    @property
    def row(self) -> "Layout":
        """What the first of its lengths counts."""
        return replace(self, lengths=self.lengths[1:])

    @property
    def is_float(self) -> bool:
        return not self.fields and "float" in NUMBER_TYPES[self.name].dtype

    @property
    def held_as(self) -> str:
        """The type of an array that holds it. Structs are bytes, with one more dimension."""
        return "u8" if self.fields else self.name

    def leaves(self) -> Iterator["Layout"]:
        if not self.fields:
            yield self
        for field in self.fields:
            yield from field.layout.leaves()


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    layout: Layout
    offset: int


@cache
def tuple_maker(name: str, fields: tuple[str, ...]) -> Callable[[Iterable[Any]], Any]:
    """A field whose name Python does not allow, such as `lambda`, is called by its position: `_0`."""
    factory: Any = namedtuple
    kind = factory(name, fields, rename=True)
    # Pickle cannot find the class by its name.
    kind.__reduce__ = lambda self: (_remake_tuple, (name, fields, tuple(map(_apart, self))))
    return partial(tuple.__new__, kind)  # which, unlike _make, runs no Python code


def _remake_tuple(name: str, fields: tuple[str, ...], parts: tuple[Any, ...]) -> Any:
    return tuple_maker(name, fields)(parts)


def _apart(part: Any) -> Any:
    """A struct's fields view one storage as several types, which torch.save refuses."""
    is_view = hasattr(part, "untyped_storage") and part.nbytes < part.untyped_storage().nbytes()
    return part.clone() if is_view else part
