"""Times calls that use PyTorch's current stream."""

import statistics

import results
import torch

import rdslc

CALLS, REPEATS = 4, 5
SLOW_MICROSECONDS = 5000
BALLAST_BYTES = 1 << 32
ARRAYS_FOR_BALLAST = 64  # in lists, which the host has to go through for each of the calls


def device_microseconds(work):
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    work()
    stop.record()
    stop.synchronize()
    return start.elapsed_time(stop) * 1000


class Timer:
    """Needs no CUDA graph, which not every peer can join.

    Calls queue up behind a long read. That empties the cache, and hides the host's time.
    """

    def __init__(self, on_gpu):
        self.clock = device_microseconds if on_gpu else results.microseconds
        self.ballast = torch.ones(BALLAST_BYTES // 4 if on_gpu else 1 << 16)
        ours = rdslc.load(results.KERNELS / "flat_sum.rdsl", device="cuda" if on_gpu else "cpu").flat_sum
        reads = [self.ballast.sum, lambda: ours(self.ballast)] * REPEATS
        self.read_bandwidth = self.ballast.nbytes / min(map(self.once, reads))

    def once(self, work, reads=1):
        for _ in range(reads):
            self.ballast.sum()
        return self.clock(work)

    def measure(self, function, sets):
        """Gives a call's microseconds, and the result of one that was timed. Calls take `sets` in turn."""
        result = function(*sets[0])
        reads = 1 + sum(len(value) for value in sets[0] if isinstance(value, list)) // ARRAYS_FOR_BALLAST

        def calls(count):
            nonlocal result
            for call in range(count):
                result = None  # so that the allocator has the outputs' memory at hand
                result = function(*sets[call % len(sets)])

        time = self.once(lambda: calls(1), reads)
        if time > 10 * SLOW_MICROSECONDS or self.clock is results.microseconds:
            return time, result
        count = 1 if time > SLOW_MICROSECONDS else CALLS
        times = [self.once(lambda: calls(count), reads) for _ in range(REPEATS)]
        return statistics.median(times) / count, result
