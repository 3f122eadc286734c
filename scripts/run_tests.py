#!/usr/bin/env python3
"""Runs tests that are already built, side by side, and counts their results.

Builds and installs nothing. RDSL_DEVICE names the device (default cpu).
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
# Programs that take their share of the work from RDSL_SHARD.
SHARDED = {"tests/cases/test_cases.c", "tests/generator/test_programs.c", "tests/lowering/test_held_rows.c"}


@dataclass
class Job:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the tests whose path contains one of these")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--timeout", type=float, default=900, help="seconds for each program")
    parser.add_argument("--tally", type=Path, help="a file in which the counts of several runs add up")
    parser.add_argument(
        "--compute-sanitizer",
        choices=(*SANITIZER_TOOLS, "all"),
        help="run the C tests under this tool of NVIDIA's compute-sanitizer",
    )
    return parser.parse_args()


def jobs_for(source: str, options: argparse.Namespace) -> list[Job]:
    if source.endswith(".py"):
        return [Job(source, [sys.executable, "-m", "pytest", "-q", "-rs", "--color=no", source])]
    command = [str(options.build / source.removesuffix(".c"))]
    if source not in SHARDED:
        return [Job(source, command)]
    shards = [f"{index}/{options.jobs}" for index in range(options.jobs)]
    return [Job(f"{source} {shard}", command, {"RDSL_SHARD": shard}) for shard in shards]


def under_sanitizer(job: Job, tool: str) -> Job:
    # Tests provoke refusals from the driver on purpose, and some never start CUDA.
    flags = ["--error-exitcode=1", "--report-api-errors=no", "--require-cuda-init=no"]
    command = ["compute-sanitizer", f"--tool={tool}", *flags, *job.command]
    return Job(f"{job.name} [{tool}]", command, {**job.environment, "RDSL_COMPUTE_SANITIZER": tool})


def find_jobs(options: argparse.Namespace) -> list[Job]:
    patterns = ["tests/*/test_*.c"] + ([] if options.compute_sanitizer else ["tests/*/test_*.py"])
    sources = sorted(str(path.relative_to(ROOT)) for pattern in patterns for path in ROOT.glob(pattern))
    chosen = [source for source in sources if any(part in source for part in options.only or [""])]
    jobs = [job for source in chosen for job in jobs_for(source, options)]
    if not options.compute_sanitizer:
        return jobs
    tools = SANITIZER_TOOLS if options.compute_sanitizer == "all" else [options.compute_sanitizer]
    return [under_sanitizer(job, tool) for tool in tools for job in jobs]


def count_results(output: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for checks, failures, errors in re.findall(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)", output):
        counts.update(passed=int(checks) - int(failures) - int(errors), failed=int(failures) + int(errors))
    if counts:
        # Check has no notion of a skip, and counts one as a pass.
        skipped = len(re.findall(r"^SKIPPED ", output, re.MULTILINE))
        counts.update(passed=-skipped, skipped=skipped)
        return counts
    for number, kind in re.findall(r"(\d+) (passed|failed|skipped|error)", output.strip().split("\n")[-1]):
        counts["failed" if kind == "error" else kind] += int(number)
    return counts


def execute(job: Job, options: argparse.Namespace) -> tuple[int, str]:
    environment = {
        **os.environ,
        "RDSL_BUILD": str(options.build),
        "RDSLC": str(options.build / "rdslc"),
        "PYTHONPATH": str(options.build / "python"),
        **job.environment,
    }
    with subprocess.Popen(
        job.command,
        cwd=ROOT,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        try:
            output = process.communicate(timeout=options.timeout)[0]
        except subprocess.TimeoutExpired as expired:
            process.kill()
            output = (expired.output or b"").decode(errors="replace")
            return -signal.SIGKILL, f"{output}\nstopped after {options.timeout:g} s"
        return process.returncode, output


def run(job: Job, options: argparse.Namespace) -> tuple[Counter[str], str]:
    start = time.monotonic()
    try:
        status, output = execute(job, options)
    except OSError as error:
        status, output = 1, str(error)
    counts = count_results(output)
    all_skipped = status == 5 and counts["skipped"]  # pytest's status when it collected nothing
    if (status and not all_skipped) or not counts:
        counts["failed"] = max(counts["failed"], 1)
    details = [line for line in output.splitlines() if counts["failed"] or line.startswith("SKIPPED ")]
    verdict = "FAIL" if counts["failed"] else "ok"
    heading = f"{verdict:4} {job.name}: {summary(counts)} ({time.monotonic() - start:.1f} s)"
    return counts, "\n     ".join([heading, *details])


def summary(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[kind]} {kind}" for kind in ("passed", "failed", "skipped"))


def main() -> int:
    options = parse_options()
    options.build = options.build.resolve()
    jobs = find_jobs(options)
    if not jobs:
        sys.exit(f"no test's path contains {' or '.join(options.only)}")
    total: Counter[str] = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for finished in as_completed([pool.submit(run, job, options) for job in jobs]):
            counts, report = finished.result()
            total.update(counts)
            print(report, flush=True)
    print(summary(total))
    if options.tally:
        earlier = count_results(options.tally.read_text() if options.tally.exists() else "")
        options.tally.write_text(summary(earlier + total) + "\n")
    return int(total["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
