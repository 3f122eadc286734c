"""Sums of an array of rank 3 over each set of its axes."""

import itertools
import math

import torch

from .case import EAGER, FLOOR, Case, uniform_arrays
from .sweep import TYPES

MEAN_LIMIT = None
ARRAYS = [("f32", (512, 512, 512)), ("bf16", (32, 64, 65536)), ("f32", (200000, 200, 3))]


def source(type_name, reduced):
    def nest(axes, body):
        return f"forall {', '.join(f'i{a} in 0..n{a}' for a in axes)} {{ {body} }}" if axes else body

    def of_kept(letter):
        return f"[{', '.join(f'{letter}{a}' for a in kept)}]" if kept else ""

    kept = [axis for axis in range(3) if axis not in reduced]
    body = f"var total: sum<f32>; {nest(reduced, 'total <- x[i0, i1, i2];')} y{of_kept('i')} = total;"
    return f"kernel sums(x: [n0, n1, n2]{type_name}, out y: {of_kept('n')}f32) {{ {nest(kept, body)} }}"


def case(type_name, shape, reduced, small):
    name = f"sum_{type_name}_{'x'.join(map(str, shape))}_over_{''.join(map(str, reduced))}"
    shape = [extent.bit_length() for extent in shape] if small else shape
    return Case(
        name,
        source(type_name, reduced),
        uniform_arrays(shape, dtype=TYPES[type_name]),
        lambda x: x.sum(reduced, dtype=torch.promote_types(x.dtype, torch.float32)),
        limits={EAGER: 1.1, FLOOR: 1.5},
        scale=math.sqrt(math.prod(shape[axis] for axis in reduced)) / 3,
        compiled=False,
    )


def cases(_seed, small):
    sets = [axes for count in (1, 2, 3) for axes in itertools.combinations(range(3), count)]
    return [case(*array, reduced, small) for array in ARRAYS for reduced in sets]
