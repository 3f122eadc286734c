"""The rows that need no GPU: compile time and memory, the CPU device's speed, and the sizes of what ships."""

import argparse
import ctypes
import math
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


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def record_limit(options, workload, size, kibibytes, limit):
    cells = {"workload": workload, "size": size, "target": f"under {limit} KiB", "unit": "KiB"}
    results.record(options.tsv, kibibytes < limit, ours=float(kibibytes), **cells)


def compile_time(options, folder):
    """Whole processes are timed, on both sides."""

    def nvcc(stage):
        command = [options.nvcc, "-arch=sm_90", f"-I{options.cccl}", stage, HOST / "cub_sum.cu"]
        return results.microseconds(lambda: run(*command, "-o", folder / "cub_sum"))

    def command(source):
        return [options.build / "rdslc", source, "--arch", "sm_90", "-o", folder / "module.ptx"]

    def peak_kibibytes(source):
        # A child's peak starts at its parent's, so the parent must be small.
        run("time", "--format=%M", f"--output={folder / 'peak'}", *command(source))
        return int((folder / "peak").read_text())

    plain = results.KERNELS / "flat_sum.rdsl"
    samples = sorted((ROOT / "samples").glob("*.rdsl"))
    times = {s: results.median_microseconds(lambda s=s: run(*command(s)), 9) for s in [plain, *samples]}
    to_ptx, whole = nvcc("-ptx"), nvcc("-c")
    common = {"workload": "source_to_ptx", "target": "1000 x faster than nvcc", "unit": "us"}
    common |= {"peer": "nvcc", "peer_time": whole, "other_peers": f"nvcc_to_ptx={to_ptx:.0f}"}
    for size, source in ("sum", plain), ("slowest_sample", max(samples, key=times.get)):
        ours = times[source]
        results.record(options.tsv, 1000 * ours <= whole, size=size, ours=ours, note=source.name, **common)
    record_limit(options, "compiler_memory", "largest_sample", max(map(peak_kibibytes, times)), 20 * 1024)


def cpu_device(options, folder):
    run("cc", "-O2", "-shared", "-fPIC", HOST / "plain_sum.c", "-o", folder / "plain_sum.so")
    plain = ctypes.CDLL(folder / "plain_sum.so").plain_sum
    plain.restype, plain.argtypes = ctypes.c_float, [ctypes.c_void_p, ctypes.c_size_t]
    kernel = rdslc.load(results.KERNELS / "flat_sum.rdsl", device="cpu").flat_sum
    x = numpy.random.default_rng(0).uniform(-1, 1, CPU_ITEMS).astype(numpy.float32)
    expected = math.fsum(x.tolist())

    def time(call, tolerance):
        return results.median_microseconds(lambda: results.require_close(call(), expected, tolerance), 5)

    ours, theirs = time(lambda: float(kernel(x)), 0.05), time(lambda: plain(x.ctypes.data, x.size), 1)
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
        for rows in compile_time, cpu_device, sizes:
            rows(options, Path(folder))


if __name__ == "__main__":
    main()
