"""The rows that need no GPU: compile time and memory, tables, the CPU device, their growth, file sizes."""

import argparse
import ctypes
import json
import math
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
import results

import rdslc

HOST = Path(__file__).parent / "host"
ROOT = HOST.resolve().parents[2]
CPU_ITEMS = 1 << 24
TABLE_ROWS = 10**7

MOST_GROWTH = 12
NEST_DEPTH, IMPORTS = 90, 25

KERNEL = "kernel k(x: [n]f32, a: f32, out t: sum<f32>) {"
SOFTMAX = (results.KERNELS / "softmax.rdsl").read_text().partition("kernel softmax")[2]
# The smaller count, then the text before, the part that is repeated, and the text after.
# In the part, $ is the number of the repetition and @ the next; after it, $ is the count.
SOURCES = {
    "flat_kernels": (
        100,
        "",
        "kernel k$(x: [n]f32, out t: sum<f32>) { forall i in 0..n { t <- x[i]; } }",
        "",
    ),
    "softmax_kernels": (10, "", "kernel k$" + SOFTMAX, ""),
    "statements": (2000, KERNEL + "var v = a;", "v = v * a + $;", "t <- v; }"),
    "loops": (20, KERNEL, "forall i in 0..n { t <- x[i] * $; }", "}"),
    "barriers": (15, KERNEL, "var s$: sum<f32>; forall i in 0..n { s$ <- x[i]; } t <- s$;", "}"),
    "call_chain": (
        190,
        "fn g0(a: f32) -> f32 { return a; }",
        "fn g@(a: f32) -> f32 { return g$(a) * a + 1; }",
        KERNEL + "t <- g$(a); }",
    ),
    "declarations": (
        2000,
        "const C0 = 1;",
        "const C@ = C$ + 1; struct S$ { a: f32, b: i32 }",
        KERNEL + "t <- C$; }",
    ),
}
# What opens a level of a nest, and what closes it.
NESTS = {
    "forall": ("forall i$ in 0..n {", "}"),
    "for": ("for i$ in 0..n {", "}"),
    "sums": ("var s@: sum<f32>; forall i$ in 0..n { s@ <- x[i$];", "} s$ <- s@;"),
}


def numbered(part, number):
    return part.replace("$", str(number)).replace("@", str(number + 1))


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def peak_kibibytes(command, folder):
    # A child's peak starts at its parent's, so the parent must be small.
    run("time", "--format=%M", f"--output={folder / 'peak'}", *command)
    return int((folder / "peak").read_text())


def cpu_seconds(command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def checked_microseconds(call, expected, tolerance):
    return results.median_microseconds(lambda: results.require_close(call(), expected, tolerance), 5)


def record_growth(options, folder, workload, size, commands):
    """Compares two commands, of which the second is given ten times as much as the first."""
    rounds = [[1e3 * cpu_seconds(command) for command in commands] for _ in range(7)]
    times = numpy.median(rounds, axis=0).tolist()
    peaks = [peak_kibibytes(command, folder) / 1024 for command in commands]
    for measure, (small, large), unit in ("time", times, "ms"), ("memory", peaks, "MiB"):
        row = {"workload": f"{workload}_{measure}", "size": size, "target": f"at most {MOST_GROWTH} x"}
        row |= {"unit": "x", "note": f"{small:.1f} to {large:.1f} {unit}"}
        results.record(options.tsv, large <= MOST_GROWTH * small, ours=large / small, **row)


def record_limit(options, workload, size, kibibytes, limit):
    cells = {"workload": workload, "size": size, "target": f"under {limit} KiB", "unit": "KiB"}
    results.record(options.tsv, kibibytes < limit, ours=float(kibibytes), **cells)


def compile_command(options, source, folder):
    return [options.build / "rdslc", source, "--arch", "sm_90", "-o", folder / "module.ptx"]


def compile_time(options, folder):
    """Whole processes are timed, from source to PTX on both sides."""

    def command(source):
        return compile_command(options, source, folder)

    plain = results.KERNELS / "flat_sum.rdsl"
    samples = sorted((ROOT / "samples").glob("*.rdsl"))
    times = {s: results.median_microseconds(lambda s=s: run(*command(s)), 9) for s in [plain, *samples]}
    nvcc = [options.nvcc, "-arch=sm_90", f"-I{options.cccl}", "-ptx", HOST / "cub_sum.cu"]
    theirs = results.microseconds(lambda: run(*nvcc, "-o", folder / "cub_sum.ptx"))
    common = {"workload": "source_to_ptx", "target": "500 x faster than nvcc", "unit": "us"}
    common |= {"peer": "nvcc", "peer_time": theirs}
    for size, source in ("sum", plain), ("slowest_sample", max(samples, key=times.get)):
        ours = times[source]
        results.record(options.tsv, 500 * ours <= theirs, size=size, ours=ours, note=source.name, **common)
    peak = max(peak_kibibytes(command(source), folder) for source in times)
    record_limit(options, "compiler_memory", "largest_sample", peak, 20 * 1024)


def source_growth(options, folder):
    def command(count, before, part, after):
        parts = (numbered(part, i) for i in range(count))
        source = folder / f"{count}.rdsl"
        source.write_text("\n".join([before, *parts, after.replace("$", str(count))]))
        return compile_command(options, source, folder)

    for shape, (count, *texts) in SOURCES.items():
        commands = [command(count, *texts), command(10 * count, *texts)]
        record_growth(options, folder, "ten_times_source", shape, commands)


def nest_growth(options, folder):
    def command(depth, opening, closing):
        heads = [numbered(opening, level) for level in range(depth)]
        tails = [numbered(closing, level) for level in reversed(range(depth))]
        source = folder / f"{depth}.rdsl"
        lines = KERNEL, "var s0: sum<f32>;", *heads, f"s0 <- x[i0] * x[i{depth - 1}];", *tails, "t <- s0; }"
        source.write_text("\n".join(lines))
        return compile_command(options, source, folder)

    for shape, texts in NESTS.items():
        commands = [command(depth, *texts) for depth in (NEST_DEPTH, 10 * NEST_DEPTH)]
        record_growth(options, folder, "ten_times_source", f"nested_{shape}", commands)


def import_growth(options, folder):
    """Each file imports the one before it."""
    for number in range(10 * IMPORTS):
        head = f'import "{number - 1}.part";' if number else ""
        functions = (f"fn g{number}_{k}(a: f32) -> f32 {{ return a * a + {k}; }}" for k in range(50))
        (folder / f"{number}.part").write_text("\n".join([head, *functions]))

    def command(count):
        source = folder / f"imports{count}.rdsl"
        source.write_text(f'import "{count - 1}.part";\n{KERNEL} t <- g0_0(a); }}')
        return compile_command(options, source, folder)

    record_growth(options, folder, "ten_times_source", "imports", [command(IMPORTS), command(10 * IMPORTS)])


def data_growth(options, folder):
    first_item = folder / "first_item.rdsl"  # next to no work, so that reading is what is measured
    first_item.write_text("kernel first_item(x: [n]f32, out y: f32) { y = x[0]; }")

    def command(source, shape, suffix):
        path = folder / f"{shape[0]}{suffix}"
        x = numpy.random.default_rng(0).uniform(-1, 1, shape).astype(numpy.float32)
        if suffix == ".npy":
            numpy.save(path, x)
        else:
            numpy.savetxt(path, x, fmt="%.7g")
        return [options.build / "rdslc", "run", source, "--device", "cpu", f"x={path}"]

    for name, source, (rows, *rest), suffix in (
        ("read_table", first_item, [200_000], ".csv"),
        ("read_npy", first_item, [4_000_000], ".npy"),
        ("cpu_flat_sum", results.KERNELS / "flat_sum.rdsl", [4_000_000], ".npy"),
        ("cpu_row_sum", results.KERNELS / "row_sum.rdsl", [4000, 250], ".npy"),
    ):
        commands = [command(source, [count, *rest], suffix) for count in (rows, 10 * rows)]
        record_growth(options, folder, "ten_times_data", name, commands)


def table_reading(options, folder):
    """Our whole process is timed, and NumPy's call alone."""
    source, path = folder / "last_item.rdsl", folder / "table.csv"
    source.write_text("kernel last_item(x: [n, m]f32, out y: f32) { y = x[n - 1, m - 1]; }")
    x = numpy.random.default_rng(0).uniform(-1, 1, (TABLE_ROWS, 3))
    numpy.savetxt(path, x, fmt="%.7g", delimiter=",")
    command = [options.build / "rdslc", "run", source, "--device", "cpu", "--json", f"x={path}"]
    last = x[-1, -1]
    ours = checked_microseconds(lambda: json.loads(subprocess.check_output(command))["y"], last, 1e-6)
    theirs = checked_microseconds(
        lambda: numpy.loadtxt(path, numpy.float32, delimiter=",")[-1, -1], last, 1e-6
    )
    row = {"workload": "read_table", "size": "10^7x3", "target": "at most 1 x numpy.loadtxt", "unit": "us"}
    results.record(options.tsv, ours <= theirs, ours=ours, peer="numpy.loadtxt", peer_time=theirs, **row)


def cpu_device(options, folder):
    run("cc", "-O2", "-shared", "-fPIC", HOST / "plain_sum.c", "-o", folder / "plain_sum.so")
    plain = ctypes.CDLL(folder / "plain_sum.so").plain_sum
    plain.restype, plain.argtypes = ctypes.c_float, [ctypes.c_void_p, ctypes.c_size_t]
    kernel = rdslc.load(results.KERNELS / "flat_sum.rdsl", device="cpu").flat_sum
    x = numpy.random.default_rng(0).uniform(-1, 1, CPU_ITEMS).astype(numpy.float32)
    expected = math.fsum(x.tolist())
    ours = checked_microseconds(lambda: float(kernel(x)), expected, 0.05)
    theirs = checked_microseconds(lambda: plain(x.ctypes.data, x.size), expected, 1)
    row = {"workload": "cpu_device_sum", "size": "2^24", "target": "at most 40 x a C loop", "unit": "us"}
    results.record(options.tsv, ours <= 40 * theirs, ours=ours, peer="C", peer_time=theirs, **row)


def sizes(options, folder):
    run("strip", options.build / "librdsl.so", "-o", folder / "librdsl.so")
    record_limit(options, "file_size", "librdsl", (folder / "librdsl.so").stat().st_size / 1024, 300)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    record_limit(options, "file_size", "wheel", next(folder.glob("*.whl")).stat().st_size / 1024, 2048)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tsv", help="add the rows to this file")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--cccl", default=ROOT / "build/cccl/include/cccl")
    parser.add_argument("--nvcc", default="nvcc")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        growths = source_growth, nest_growth, import_growth, data_growth
        for rows in compile_time, *growths, table_reading, cpu_device, sizes:
            rows(options, Path(folder))


if __name__ == "__main__":
    main()
