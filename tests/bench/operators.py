"""Times rdslc.ops beside PyTorch, torch.compile and Liger: forward, then with the backward pass.

A time is the host's clock over a run of calls, so it holds the cost of the call. Our results are checked.
Workers compile their cases side by side, and then time them one at a time while the others sleep.
Without a GPU the cases run small, and their times mean nothing.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache, partial
from importlib.util import find_spec
from typing import NamedTuple

import results
import torch
from suites.case import TOLERANCES, require_agreement, uniform
from torch.nn import functional

from rdslc import ops

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
SIZES = [
    (64, 1024, "bfloat16"),
    (16384, 4096, "bfloat16"),
    (2048, 128256, "bfloat16"),
    (16384, 4096, "float32"),
]
SMALL_SIZES = [(40, 24, "bfloat16"), (40, 24, "float32")]
NAMES = [name for name in ops.__all__ if name != "wait"]
OURS, EAGER, COMPILED, LIGER = "ours", "PyTorch", "torch.compile", "Liger"
LIMIT = 1.1
DETERMINISTIC, DETERMINISTIC_LIMIT = "deterministic_PyTorch", 0.5  # for what PyTorch does by float atomics
RUN_MICROSECONDS, LEAST_CALLS, REPEATS = (4000, 3, 5) if ON_GPU else (0, 1, 1)
EPSILON = 1e-5
CLIPPING = "clip_grad_norm_"  # which has no backward pass, and writes its inputs' gradients


class Row(NamedTuple):
    name: str
    rows: int
    width: int
    dtype: str
    backward: bool

    @property
    def size(self):
        return f"{self.rows}x{self.width},{self.dtype},{'both' if self.backward else 'forward'}"

    def __str__(self):
        return f"{self.name},{self.size}"


@dataclass
class Case:
    shapes: list  # of the inputs that are floats
    call: Callable  # of an operator, ours or its namesake, and those inputs
    liger: Callable | None = None  # of Liger's module of functions, and the inputs
    reference: Callable | None = None  # in place of `call`, in float64


@cache
def cases(rows, width):
    draw = partial(torch.randint, device=DEVICE, generator=torch.Generator(DEVICE).manual_seed(0))
    label, index = draw(width, (rows,)), draw(rows // 4, (rows,))
    offsets = functional.pad(draw(rows, (rows // 32,)).sort().values, (1, 0))
    offsets = functional.pad(offsets, (0, 1), value=rows)
    lowest_index_wins = torch.arange(width, dtype=torch.float64, device=DEVICE) * -1e-14
    matrix, vector = (rows, width), (width,)
    along_rows = Case([matrix], lambda function, x: function(x, -1))
    return dict.fromkeys(["log_softmax", "logsumexp", "cumsum"], along_rows) | {
        "rms_norm": Case(
            [matrix, vector],
            lambda function, x, gain: function(x, [width], gain, EPSILON),
            lambda liger, x, gain: liger.liger_rms_norm(x, gain, EPSILON, in_place=False),
        ),
        "layer_norm": Case(
            [matrix, vector, vector],
            lambda function, x, gain, bias: function(x, [width], gain, bias, EPSILON),
            lambda liger, x, gain, bias: liger.liger_layer_norm(x, gain, bias, EPSILON),
        ),
        "softmax": Case([matrix], along_rows.call, lambda liger, x: liger.liger_softmax(x)),
        "cross_entropy": Case(
            [matrix],
            lambda function, x: function(x, label),
            lambda liger, x: liger.liger_cross_entropy(x, label),
        ),
        "topk": Case(
            [matrix],
            lambda function, x: function(x, 8)[0],
            reference=lambda function, x: function(x + lowest_index_wins, 8)[0],
        ),
        "segment_reduce": Case(
            [matrix], lambda function, x: function(x, "sum", offsets=offsets, unsafe=True)
        ),
        "index_add": Case(
            [(rows // 4, width), matrix], lambda function, table, x: function(table, 0, index, x)
        ),
        # PyTorch adds 1e-6 to the norm, so at this limit every call has to scale, and nothing underflows.
        CLIPPING: Case([(rows // 16, width)] * 16, lambda function, *tensors: function(tensors, 1e-6)),
    }


def case_of(row):
    return cases(row.rows, row.width)[row.name]


def namesake(row):
    return next(
        getattr(home, row.name) for home in (functional, torch, torch.nn.utils) if hasattr(home, row.name)
    )


@cache
def functions(row):
    """By library."""
    case, theirs = case_of(row), namesake(row)
    found = {OURS: partial(case.call, getattr(ops, row.name)), EAGER: partial(case.call, theirs)}
    if row.name == "index_add":
        found[DETERMINISTIC] = found[EAGER]
    if case.liger and ON_GPU and find_spec("liger_kernel"):
        from liger_kernel.transformers import functional as liger

        found[LIGER] = partial(case.liger, liger)
    return found


def compiled(row):
    from torch._dynamo import config

    config.recompile_limit = 256  # as the cases share code
    call, theirs = case_of(row).call, namesake(row)
    return torch.compile(lambda *inputs: call(theirs, *inputs), dynamic=False)


def make_inputs(row, widened=False):
    """The same numbers every time."""
    torch.manual_seed(0)
    with torch.device(DEVICE):
        arrays = [uniform(*shape, dtype=getattr(torch, row.dtype)) for shape in case_of(row).shapes]
    arrays = [array.double() for array in arrays] if widened else arrays
    if row.name != CLIPPING:
        return [array.requires_grad_(row.backward) for array in arrays]
    parameters = [torch.empty_like(array) for array in arrays]
    for parameter, array in zip(parameters, arrays, strict=True):
        parameter.grad = array
    return parameters


def work_of(row, function, inputs):
    """Gives a function that returns the result, and then any gradients."""
    if not row.backward:
        return lambda: (function(*inputs),)
    like = function(*inputs)
    torch.manual_seed(1)
    # A loss gets 1, as in training, which spares Liger a pass.
    make = torch.rand if like.ndim else torch.ones
    gradient = make(like.shape, dtype=getattr(torch, row.dtype), device=DEVICE).to(like.dtype)

    def work():
        y = function(*inputs)
        return (y, *torch.autograd.grad(y, inputs, gradient))

    return work


@contextmanager
def mode_of(row, library):
    """Deterministic mode is without the filling of new tensors, which it otherwise adds."""
    with ExitStack() as stack, torch.set_grad_enabled(row.backward):
        if library == DETERMINISTIC:
            torch.utils.deterministic.fill_uninitialized_memory = False
            torch.use_deterministic_algorithms(True)
            stack.callback(torch.use_deterministic_algorithms, False)
        yield


def call_once(row, library):
    """A peer that fails is dropped: Liger refuses long rows. Our own failure comes again in the check."""
    try:
        with mode_of(row, library):
            work_of(row, functions(row)[library], make_inputs(row))()
    except Exception as error:
        if library != OURS:
            print(f"{row}: {library} FAILED: {results.describe(error)}", flush=True)
            del functions(row)[library]
    torch.cuda.empty_cache()


def compile_rows(rows, deadline):
    """Makes each first call. No compilation by torch.compile begins after the deadline."""
    for row in rows:
        for library in list(functions(row)):
            call_once(row, library)
    for row in rows:
        if time.time() < deadline:
            functions(row)[COMPILED] = compiled(row)
            call_once(row, COMPILED)


def outputs_of(row, function, widened):
    inputs = make_inputs(row, widened)
    with mode_of(row, OURS):
        outputs = [each.detach() for each in work_of(row, function, inputs)()]
    return (*outputs, *(x.grad for x in inputs if row.name == CLIPPING))


def check(row):
    case = case_of(row)
    expected = outputs_of(row, partial(case.reference or case.call, namesake(row)), widened=True)
    got = outputs_of(row, functions(row)[OURS], widened=False)
    ops.wait()
    # That gradient is a difference of terms near 1, one of them the exponential of a rounded result.
    scale = 2 if row.name == "log_softmax" and row.backward else None
    require_agreement(got, expected, 2 * TOLERANCES[getattr(torch, row.dtype)], scale)


def microseconds(work):
    def run(calls):
        for _ in range(calls):
            work()
        if ON_GPU:
            torch.cuda.synchronize()

    run(1)
    once = results.microseconds(partial(run, LEAST_CALLS)) / LEAST_CALLS
    calls = max(LEAST_CALLS, round(RUN_MICROSECONDS / once))
    return statistics.median(results.microseconds(partial(run, calls)) for _ in range(REPEATS)) / calls


def time_row(row):
    """Gives each library's time, or else what went wrong."""
    try:
        check(row)
        times = {}
        for library, function in functions(row).items():
            with mode_of(row, library):
                times[library] = microseconds(work_of(row, function, make_inputs(row)))
        return times
    except Exception as error:
        return results.describe(error)


def time_in_turn(row):
    outcome = time_row(row)
    torch.cuda.empty_cache()  # the next worker may need most of the GPU
    return outcome


def report(row, times, tsv):
    ours = times.pop(OURS)
    peer, limit, rival = min(times, key=times.get), LIMIT, "the best peer"
    if DETERMINISTIC in times:
        peer, limit, rival = DETERMINISTIC, DETERMINISTIC_LIMIT, "deterministic PyTorch"
    others = ";".join(f"{library}={time:.3f}" for library, time in times.items() if library != peer)
    cells = {"workload": f"ops.{row.name}", "size": row.size, "ours": ours, "peer": peer, "unit": "us"}
    cells |= {
        "peer_time": times[peer],
        "other_peers": others or "-",
        "target": f"at most {limit:g} x {rival}",
    }
    cells |= {} if COMPILED in times else {"note": f"without {COMPILED}"}
    results.record(tsv, ours <= limit * times[peer], **cells)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", help="run the rows whose names hold one, as in 'norm*bfloat16'"
    )
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument(
        "--compile-seconds",
        type=float,
        default=float("inf"),
        help="after which torch.compile takes no more rows",
    )
    jobs = min(len(os.sched_getaffinity(0)), 16) if ON_GPU else 1
    parser.add_argument(
        "--jobs", type=int, default=jobs, help="workers, each of which needs memory on the GPU"
    )
    parser.add_argument("--tsv", help="add the rows to this file")
    return parser.parse_args()


def chosen_groups(patterns):
    """The rows of each operator and size, which share code."""
    groups = [
        [Row(name, *size, backward) for backward in ([False] if name == CLIPPING else [False, True])]
        for name in NAMES
        for size in (SIZES if ON_GPU else SMALL_SIZES)
    ]
    chosen = [
        [row for row in rows if any(fnmatch(str(row), f"*{each}*") for each in patterns)] for rows in groups
    ]
    return list(filter(None, chosen))


def main():
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # or each worker would start a pool of its own
    options, start = parse_options(), time.time()
    groups = chosen_groups(options.patterns or [""])
    if not groups:
        sys.exit(f"no row's name holds {' or '.join(options.patterns)}")
    deadline, failures = 0 if options.no_compile else start + options.compile_seconds, 0
    with ExitStack() as stack:
        count, spawn = min(options.jobs, len(groups)), multiprocessing.get_context("spawn")
        workers = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in range(count)]
        owners = {row: workers[at % count] for at, rows in enumerate(groups) for row in rows}
        shares = {worker: [row for row in owners if owners[row] is worker] for worker in workers}
        for task in [worker.submit(compile_rows, rows, deadline) for worker, rows in shares.items()]:
            if error := task.exception():
                print(f"a worker FAILED: {results.describe(error)}", flush=True)
        print(f"{count} workers compiled for {time.time() - start:.0f} s.", flush=True)
        for row, worker in owners.items():
            try:
                outcome = worker.submit(time_in_turn, row).result()
            except Exception as error:  # the worker has died
                outcome = results.describe(error)
            if isinstance(outcome, str):
                failures += 1
                print(f"{row}: FAILED: {outcome}", flush=True)
            else:
                report(row, outcome, options.tsv)
    if failures:
        sys.exit(f"{failures} rows failed")


if __name__ == "__main__":
    main()
