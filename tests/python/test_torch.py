"""PyTorch's streams, graphs and autograd."""

import gc
import runpy

import numpy as np
import pytest

import rdslc
from tests.support.programs import ON_GPU, ROOT, needs_gpu

torch = pytest.importorskip("torch")
LENGTH = 1 << 20
ABOUT_HALF_A_SECOND = 10**9  # in clock cycles


def test_the_autograd_sample_agrees_with_pytorch(capsys):
    runpy.run_path(str(ROOT / "samples/embed/autograd.py"), run_name="__main__")
    assert "gradients agree" in capsys.readouterr().out


def test_bf16(load):
    x = torch.tensor([1.5, -256], dtype=torch.bfloat16, device="cuda" if ON_GPU else "cpu")
    kernels = load(defines={"T": "bf16"})
    assert torch.equal(kernels.copy(x), x)
    assert kernels.total(x).item() == -254.5


@needs_gpu
def test_a_call_follows_the_current_stream_and_does_not_wait(kernels):
    x = torch.zeros(LENGTH, device="cuda")
    side = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        kernels.total(x.fill_(0))
        torch.cuda._sleep(ABOUT_HALF_A_SECOND)
        total = kernels.total(x.fill_(2))
        assert not side.query()
        assert total.item() == 2 * LENGTH


@needs_gpu
def test_two_streams_run_one_kernel_at_once(kernels):
    inputs = [torch.full((LENGTH,), value, device="cuda") for value in (1.0, 3.0)]
    streams, totals = [torch.cuda.Stream(), torch.cuda.Stream()], []
    torch.cuda.synchronize()
    for _ in range(200):
        for stream, x in zip(streams, inputs, strict=True):
            with torch.cuda.stream(stream):
                totals.append(kernels.total(x))
    kernels.wait()
    assert torch.stack(totals).tolist() == [LENGTH, 3 * LENGTH] * 200


@needs_gpu
def test_a_graph_is_captured_after_a_warm_up_on_another_stream_and_outlives_the_module(load):
    kernels, graph = load(), torch.cuda.CUDAGraph()
    x = torch.ones(LENGTH, device="cuda")
    kernels.total(x)
    kernels.normalize(x[::2])
    with torch.cuda.graph(graph):
        total, shares = kernels.total(x), kernels.normalize(x[::2])
    assert kernels.total(x).item() == LENGTH
    del kernels
    gc.collect()
    for value in (2, 4):
        x.fill_(value)
        shares.zero_()
        graph.replay()
        assert total.item() == value * LENGTH
        assert bool((shares == 2 / LENGTH).all())


@needs_gpu
def test_wait_reports_a_fault_in_a_replayed_graph(load):
    kernels, graph = load(), torch.cuda.CUDAGraph()
    group, x = torch.zeros(9, dtype=torch.int32, device="cuda"), torch.ones(9, device="cuda")
    kernels.group_by(group, x, k=2)
    with torch.cuda.graph(graph):
        totals = kernels.group_by(group, x, k=2).totals
    group.fill_(5)
    graph.replay()
    with pytest.raises(rdslc.Fault):
        kernels.wait()
    group.fill_(1)
    graph.replay()
    kernels.wait()
    assert totals.tolist() == [0, 9]


@needs_gpu
def test_calls_that_cannot_be_captured_say_so(load):
    kernels = load()
    key, x = torch.zeros(9, dtype=torch.int32, device="cuda"), torch.ones(9, device="cuda")
    kernels.unique(key)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x += 1
        with pytest.raises(rdslc.Error, match="waits"):
            kernels.unique(key)
        with pytest.raises(rdslc.Error, match="once"):
            kernels.total(x)


@needs_gpu
def test_arrays_on_two_devices_are_refused(kernels):
    with pytest.raises(ValueError, match="'x' and 'y'"):
        kernels.copy(torch.ones(2, device="cuda"), y=np.zeros(2, np.float32))
