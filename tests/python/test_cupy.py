"""CuPy's streams and graphs."""

import gc

import pytest

from tests.support.programs import needs_gpu

pytestmark = needs_gpu
cupy = pytest.importorskip("cupy")
LENGTH = 1 << 20


def test_a_call_follows_the_current_stream(kernels):
    with cupy.cuda.Stream(non_blocking=True):
        x, totals = cupy.zeros(LENGTH, cupy.float32), []
        for _ in range(15):
            x += 1
            totals.append(kernels.total(x))
        assert [total.item() for total in totals] == [LENGTH * step for step in range(1, 16)]


def test_a_stream_may_be_destroyed_before_the_wait_and_the_module(load):
    kernels = load()
    with cupy.cuda.Stream(non_blocking=True):
        total = kernels.total(cupy.ones(LENGTH, cupy.float32))
    gc.collect()
    kernels.wait()
    del kernels
    gc.collect()
    assert total.item() == LENGTH


def test_a_graph_keeps_its_memory(kernels):
    x = cupy.ones(LENGTH, cupy.float32)
    kernels.total(x[::2])
    kernels.wait()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        total = kernels.total(x[::2])
        graph = stream.end_capture()
        bystander = cupy.zeros(LENGTH // 2, cupy.float32)
        for value in (2, 4):
            x.fill(value)
            graph.launch(stream)
            assert total.item() == value * LENGTH // 2
        assert not bystander.get().any()
