"""Times programs as users first write them, beside PyTorch, torch.compile, Triton, Liger and plain CUDA.

Every result is checked. Without a GPU the cases run small, on the CPU device, and their times mean nothing.
"""

import argparse
import collections
import functools
import importlib.util
import json
import multiprocessing
import os
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from fnmatch import fnmatch
from pathlib import Path

import results
import torch
from suites import applications, axes, kernelbench, keys, rows, scans, selection, sweep, values
from suites.case import (
    BY_HAND,
    COMPILED,
    COPY,
    CUDA,
    DENSE,
    EAGER,
    FLOOR,
    LIGER,
    TRITON,
    arrays_in,
    as_tuple,
    cloned,
    reference,
    require_agreement,
    tolerance_for,
)
from timing import Timer

import rdslc

SUITES = {
    "sweep": sweep,
    "kernelbench": kernelbench,
    "axes": axes,
    "applications": applications,
    "rows": rows,
    "values": values,
    "keys": keys,
    "scans": scans,
    "selection": selection,
}
WORKLOADS = {"rows": "held_rows"}  # in the TSV, where `rows` is the sums of rows
BEST = "best"
# As a target names them.
YARDSTICKS = {COPY: "a copy", DENSE: "dense rows", BY_HAND: "tuned CUDA", FLOOR: "the floor"}
RIVALS = YARDSTICKS | {BEST: "the best peer", CUDA: "plain CUDA"}
HEADINGS = {
    COPY: "copy",
    DENSE: "dense",
    BY_HAND: "by hand",
    EAGER: "eager",
    COMPILED: "compiled",
    CUDA: "CUDA",
    TRITON: "Triton",
    LIGER: "Liger",
}
PACKAGES = {TRITON: "triton", LIGER: "liger_kernel"}
MOST_BEHIND = 1.1  # times the best peer, for a case whose own targets are against something else
PEER_TOLERANCE = 1e-3  # beyond four times ours: peers round between their steps, and sum in long chains


def suite_names(text):
    names = list(SUITES) if text == "all" else text.split(",")
    if unknown := [name for name in names if name not in SUITES]:
        raise argparse.ArgumentTypeError(f"no suite is called {unknown[0]!r}: there are {', '.join(SUITES)}")
    return names


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", type=suite_names, help=f"all, or some of {','.join(SUITES)}")
    parser.add_argument("patterns", nargs="*", help="run the cases whose names hold one, as in 'sum*bins'")
    parser.add_argument(
        "--seed", type=int, action="append", help="of random cases; may be repeated (default 1)"
    )
    parser.add_argument("--peer-times", type=Path, help="a JSON file: its times are used, and new ones added")
    parser.add_argument("--no-compile", action="store_true", help="measure no new times of torch.compile")
    parser.add_argument("--no-peers", action="store_true", help="measure only our kernels, and the copy")
    parser.add_argument(
        "--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 16), help="that compile"
    )
    parser.add_argument("--source", action="store_true", help="print the cases' programs, and run nothing")
    parser.add_argument("--profile", action="store_true", help="run each case once for ncu, and time nothing")
    parser.add_argument("--tsv", help="add the rows to this file")
    options = parser.parse_intermixed_args()
    options.on_gpu = torch.cuda.is_available() and not options.source
    options.idle = idle_peers(options)
    return options


def idle_peers(options):
    """Those of which this run measures nothing."""
    if options.no_peers:
        return set(HEADINGS)
    idle = {COMPILED} if options.no_compile else set()
    if not options.on_gpu:
        idle |= {CUDA, BY_HAND, *([] if os.environ.get("TRITON_INTERPRET") == "1" else PACKAGES)}
    return idle | {name for name, package in PACKAGES.items() if not importlib.util.find_spec(package)}


def peer_names(case):
    usual = {EAGER: True, COMPILED: case.compiled, CUDA: case.cuda}
    return [name for name, runs in (usual | case.peers).items() if runs]


def chosen_cases(options):
    """By suite and name."""
    small = not (options.on_gpu or options.source)
    return {
        (suite, case.name): case
        for suite in options.suites
        for seed in options.seed or [1]
        for case in SUITES[suite].cases(seed, small)
        if any(fnmatch(case.name, f"*{pattern}*") for pattern in options.patterns or [""])
    }


class PeerTimes:
    """The peers' microseconds on this model of device, with this PyTorch."""

    def __init__(self, path, device):
        self.path = path
        self.all = json.loads(path.read_text()) if path and path.exists() else {}
        self.here = self.all.setdefault(f"{device}, PyTorch {torch.__version__}", {})

    def of(self, suite, case):
        return self.here.setdefault(f"{suite}/{case.peers_of or case.name}", {})

    def missing(self, suite, case, options):
        return [name for name in peer_names(case) if name not in {*options.idle, *self.of(suite, case)}]

    def save(self):
        if self.path:
            fresh = self.path.with_name(self.path.name + ".new")
            fresh.write_text(json.dumps(self.all, indent=1))
            fresh.replace(self.path)


def make_inputs(case, options):
    torch.manual_seed(0)
    with torch.device("cuda" if options.on_gpu else "cpu"):
        return case.make()


@functools.lru_cache(maxsize=1)  # neighbouring cases often differ only in their shapes
def compiled_module(source, device, settings):
    return rdslc.compile(source, device=device, **json.loads(settings))


def our_function(case, options):
    """Gives it with its module. It allocates its outputs, as the peers do."""
    module = compiled_module(case.source, "cuda" if options.on_gpu else "cpu", json.dumps(case.settings))
    (name,) = [case.kernel] if case.kernel else module
    kernel = module[name]
    return lambda *inputs: kernel(*inputs, **case.sizes), module


def peer_function(case, name):
    if name != COMPILED:
        return ({EAGER: case.eager, CUDA: case.cuda} | case.peers)[name]
    from torch._inductor import config

    # Workers share the GPU, so what their tuning finds must not be kept.
    config.autotune_local_cache = False
    torch.compiler.reset()
    return torch.compile(case.eager, dynamic=False)


def fill_caches(options, key, peers):
    """Makes the first calls, which leave their code in the caches of the driver, Inductor and Triton."""
    case = chosen_cases(options)[key]
    try:
        torch.cuda.empty_cache()
        inputs = make_inputs(case, options)
        function, module = our_function(case, options)
        function(*inputs)
        module.wait()
        for name in peers:
            if name in (COMPILED, *PACKAGES):
                peer_function(case, name)(*inputs)
    except Exception as error:  # one that cannot be unpickled would break the whole pool
        return results.describe(error)


def compiling_tasks(options, cases, peer_times):
    """The peers to compile with each case. Each module comes once before any comes again, from the cache."""
    tasks, turns, seen, taken = {}, {}, collections.Counter(), set()
    for key, case in cases.items():
        module, peers_of = (case.source, repr(case.settings)), (key[0], case.peers_of or case.name)
        tasks[key] = [] if peers_of in taken else peer_times.missing(key[0], case, options)
        taken.add(peers_of)
        seen[module] += 1
        turns[key] = seen[module]
    return [(key, tasks[key]) for key in sorted(tasks, key=turns.get)]


def compile_in_parallel(options, cases, peer_times):
    """What a worker fails to compile is compiled when its case runs."""
    workers = min(options.jobs, len(cases) // 4)  # starting one costs about as much as a few cases
    if workers < 2:
        return
    print(f"{workers} workers compile {len(cases)} cases.", flush=True)
    own, *others = compiling_tasks(options, cases, peer_times)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        tasks = {pool.submit(fill_caches, options, *task): cases[task[0]] for task in others}
        fill_caches(options, *own)  # meanwhile this process loads the compilers, which takes seconds
        for task in as_completed(tasks):
            if error := task.exception() or task.result():
                print(f"{tasks[task].name}: in a worker: {error}", flush=True)


def time_copy(moved_bytes, device, timer):
    sets = [[torch.ones(moved_bytes // 2, dtype=torch.uint8, device=device)] for _ in range(2)]
    return timer.measure(torch.clone, sets)[0]


def time_ours(case, options, timer):
    function, module = our_function(case, options)
    time = timer.measure(function, [make_inputs(case, options) for _ in range(2)])[0]
    module.wait()
    return time


def time_case(suite, case, options, timer, peer_times):
    """Gives our time, the floor and the others' times by name. Raises if our result is wrong."""
    inputs = make_inputs(case, options)
    expected, tolerance = reference(case, inputs), tolerance_for(inputs)
    sets = [cloned(inputs) if case.writes_inputs else inputs, cloned(inputs)]

    def first_result(function):
        return function(*(cloned(inputs) if case.writes_inputs else inputs))

    function, module = our_function(case, options)
    ours, result = timer.measure(function, sets)
    result = first_result(function) if case.writes_inputs else result
    module.wait()
    require_agreement(result, expected, tolerance, case.scale)
    moved_bytes = sum(array.nbytes for array in arrays_in([*inputs, *as_tuple(result)])) - case.unread_bytes
    del result
    has_copy = SUITES[suite] is rows or COPY in case.limits
    others = {COPY: time_copy(moved_bytes, inputs[0].device, timer)} if has_copy else {}
    others |= {DENSE: time_ours(case.dense, options, timer)} if case.dense else {}
    for name in peer_times.missing(suite, case, options):
        try:
            function = peer_function(case, name)
            result = case.tidy(expected, first_result(function))
            require_agreement(result, expected, 4 * tolerance + PEER_TOLERANCE, case.scale)
            del result
            peer_times.of(suite, case)[name] = timer.measure(function, sets)[0]
        except Exception as error:  # one peer's failure must not cost the others' times
            print(f"{case.name}: {name} FAILED: {results.describe(error)}", flush=True)
    peer_times.save()
    return ours, moved_bytes / timer.read_bandwidth, others | peer_times.of(suite, case)


def print_line(name, cells, verdict=""):
    print(f"{name:<58}", *(f"{cell:>9}" for cell in cells), "", verdict, flush=True)


def verdict_on(limits, ratios):
    """Both are by the name of what we are timed against."""
    if missed := [name for name in limits if ratios.get(name, 0) > limits[name]]:
        return "MISSED " + ", ".join(f"{limits[name]:g} x {RIVALS.get(name, name)}" for name in missed)
    if not limits.keys() <= ratios.keys():
        return "no peer ran"
    return "met" if limits else results.REPORTED_ONLY


def target_of(limits):
    parts = [f"{limit:g} x {RIVALS.get(name, name)}" for name, limit in limits.items()]
    return "at most " + " and ".join(parts) if parts else results.REPORTED_ONLY


def report_case(suite, case, columns, yardsticks, ours, floor, times, options):
    """Gives our time over the best peer's, or None if no peer ran."""
    peer = min(times.keys() - YARDSTICKS.keys(), key=times.get, default=EAGER)
    ratios = {name: ours / time for name, time in (times | {FLOOR: floor}).items()}
    ratios |= {BEST: ratios[peer]} if peer in ratios else {}
    limits = case.limits | ({CUDA if case.cuda else BEST: case.limit} if case.limit else {})
    if limits and BEST in ratios:
        limits.setdefault(BEST, max(MOST_BEHIND, limits.get(CUDA, 0)))
    verdict = verdict_on(limits, ratios)
    cells = [f"{time:.1f}" if time else "-" for time in [ours, *map(times.get, columns), floor]]
    cells += [f"{ratios[name]:.2f}" if name in ratios else "-" for name in [*yardsticks, peer]]
    print_line(case.name, cells, verdict if options.on_gpu else "right")
    others = ";".join(f"{name}={time:.3f}" for name, time in times.items() if name != peer)
    row = {
        "workload": WORKLOADS.get(suite, suite),
        "size": case.name,
        "ours": ours,
        "floor": floor,
        "unit": "us",
    }
    row |= {"peer": peer, "peer_time": times.get(peer, "-"), "other_peers": others or "-"}
    results.add_row(options.tsv, verdict == "met" or not limits, target=target_of(limits), **row)
    return ratios.get(peer)


def report_suite(suite, ratios, failures, options):
    """A suite with a case that failed misses its target."""
    mean, worst = statistics.geometric_mean(ratios.values()), max(ratios, key=ratios.get)
    limit = SUITES[suite].MEAN_LIMIT
    target = f"at most {limit:g} x the best peer" if limit else results.REPORTED_ONLY
    met = not limit or (mean <= limit and not failures)
    print(
        f"{suite}: geometric mean {mean:.2f} of {len(ratios)} ({target}); worst {ratios[worst]:.2f}, {worst}"
    )
    row = {"workload": f"{WORKLOADS.get(suite, suite)}_ratio", "unit": "x"}
    results.add_row(options.tsv, met, size="geometric_mean", ours=mean, target=target, **row)
    results.add_row(options.tsv, True, size="worst", ours=ratios[worst], target=results.REPORTED_ONLY, **row)


def run_suite(suite, cases, options, timer, peer_times):
    """Gives the number of cases that failed or gave a wrong result."""
    peers = {name for case in cases for name in [*peer_names(case), *case.limits]}
    peers |= {COPY} if SUITES[suite] is rows else set()
    yardsticks = [name for name in YARDSTICKS if name in peers]
    columns = [name for name in HEADINGS if name in peers]
    for name, package in PACKAGES.items():
        if name in peers and not options.no_peers and not importlib.util.find_spec(package):
            print(f"{name} is skipped: the package {package} is not installed.")
    over = [f"x {name}" for name in [*yardsticks, "peer"]]
    print_line(suite, ["ours", *map(HEADINGS.get, columns), "floor", *over])
    ratios, failures = {}, 0
    for case in cases:
        try:
            measured = time_case(suite, case, options, timer, peer_times)
            ratio = report_case(suite, case, columns, yardsticks, *measured, options)
        except Exception as error:
            failures += 1
            print(f"{case.name}: FAILED: {results.describe(error)}", flush=True)
            row = {"workload": WORKLOADS.get(suite, suite), "size": case.name, "unit": "us"}
            results.add_row(options.tsv, False, target="a right result", note=results.describe(error), **row)
            continue
        if ratio:
            ratios[case.name] = ratio
    if ratios:
        report_suite(suite, ratios, failures, options)
    return failures


def profile(case, options):
    """Gives whether the case ran. The first call, which loads the kernel, is not profiled."""
    try:
        inputs = make_inputs(case, options)
        function, module = our_function(case, options)
        function(*inputs)
        module.wait()
        torch.cuda.empty_cache()  # ncu saves and restores all allocated memory between its passes
        with torch.cuda.nvtx.range(case.name), torch.cuda.profiler.profile():
            function(*inputs)
            module.wait()
    except Exception as error:
        print(f"{case.name}: FAILED: {results.describe(error)}", flush=True)
        return False
    return True


def main():
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # or each worker would start a pool of its own
    options = parse_options()
    cases = chosen_cases(options)
    if not cases:
        sys.exit(f"no case's name holds {' or '.join(options.patterns)}")
    if options.source:
        print(
            *(
                f"// {case.name} {case.settings or ''}".strip() + f"\n{case.source.strip()}\n"
                for case in cases.values()
            ),
            sep="\n",
        )
        return
    if options.profile:
        if not options.on_gpu:
            sys.exit("--profile needs a GPU")
        failures = sum(not profile(case, options) for case in cases.values())
        sys.exit(f"{failures} cases failed" if failures else 0)
    device = torch.cuda.get_device_name() if options.on_gpu else "the CPU device"
    peer_times = PeerTimes(options.peer_times, device)
    compiling = results.microseconds(lambda: compile_in_parallel(options, cases, peer_times))
    with torch.device("cuda" if options.on_gpu else "cpu"):
        timer = Timer(options.on_gpu)
    print(f"Workers compiled for {compiling / 1e6:.0f} s. Times are in microseconds.")
    print(f"The floor is for {timer.read_bandwidth / 1e3:.0f} GB/s, on {device}.")
    row = {"workload": results.DEVICE, "size": device, "ours": timer.read_bandwidth / 1e3, "unit": "GB/s"}
    results.add_row(
        options.tsv, True, target=results.REPORTED_ONLY, note=f"PyTorch {torch.__version__}", **row
    )
    failures = 0
    for suite in dict.fromkeys(suite for suite, _ in cases):
        its_cases = [case for key, case in cases.items() if key[0] == suite]
        failures += run_suite(suite, its_cases, options, timer, peer_times)
    if failures:
        sys.exit(f"{failures} cases failed")


if __name__ == "__main__":
    main()
