"""JAX arrays are inputs, wherever JAX keeps them."""

import os

import numpy as np
import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jnp = pytest.importorskip("jax.numpy")


def test_inputs_give_numpy_results(kernels):
    sums = kernels.row_sums(jnp.arange(6, dtype=jnp.float32).reshape(2, 3).T * 2)
    assert (type(sums), sums.tolist()) == (np.ndarray, [6, 10, 14])
    assert kernels.total(jnp.zeros(0)) == 0


def test_they_mix_with_host_arrays(kernels):
    room = np.zeros(2, np.float32)
    assert kernels.group_by([1, 1], jnp.array([3.0, 4.0]), totals=room).best == (4, 1)
    assert room.tolist() == [0, 7]


def test_bf16(load):
    x = jnp.array([1.5, -256], jnp.bfloat16)
    assert load(defines={"T": "bf16"}).copy(x).astype(np.float32).tolist() == [1.5, -256]


def test_they_are_typed_and_read_only(kernels):
    with pytest.raises(TypeError, match="'x'"):
        kernels.total(jnp.arange(3))
    with pytest.raises(ValueError, match=r"'y'.*read-only"):
        kernels.scale(2, jnp.ones(3))
