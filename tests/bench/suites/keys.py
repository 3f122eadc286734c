"""Group-by on sparse 64-bit keys; on dense ones that are many or have a user's reducer; and short strings."""

import torch

from .applications import BLOCKS, FOLDER, application, launch
from .case import BY_HAND, EAGER, FLOOR, Case, uniform

MEAN_LIMIT = None
ITEMS, FEW_KEYS = 1 << 25, 4096
SHARED_BYTES = 192 << 10  # of a tuned kernel's block: the rest of an SM's cache holds the loads in flight


def multiprocessors(x):
    return torch.cuda.get_device_properties(x.device).multi_processor_count


def in_order_of_appearance(key, x):
    keys, group = torch.unique(key, return_inverse=True)
    first = torch.full_like(keys, len(key)).scatter_reduce_(
        0, group, torch.arange(len(key), device=key.device), "amin"
    )
    order = first.argsort()
    return keys[order], x.new_zeros(len(keys)).index_add_(0, group, x)[order]


def sorted_by_key(key, x):
    keys, group = torch.unique(key, return_inverse=True)
    return keys, x.new_zeros(len(keys)).index_add_(0, group, x)


def in_order_of(expected, result):
    keys, places = result[0].sort()
    # A missing key must fail the comparison: an index out of range would end the CUDA context.
    places = places[torch.searchsorted(keys, expected[0]).clamp(max=len(keys) - 1)]
    return result[0][places], result[1][places]


def group_by(count, small, pattern="random"):
    """The peers do less than we do, as they do not number the groups in order of appearance."""
    name = f"group_by_{count}_{pattern}"
    is_few = count <= FEW_KEYS
    items, count = (3000, count.bit_length() ** 2) if small else (ITEMS, count)

    def make():
        steps = {"consecutive": 1, "multiples": 1 << 32}
        pool = torch.arange(1, count + 1) * steps.get(pattern, 1)
        if pattern not in steps:
            pool += torch.randint(1 << 38, (count,)) << 24
        chosen = torch.randint(count, (items,))
        if pattern == "hot":
            chosen[torch.rand(items) < 0.9] = 0
        chosen[torch.randperm(items)[:count]] = torch.arange(count)
        return [pool[chosen], uniform(items, dtype=torch.float64)]

    bits = (2 * count - 1).bit_length()

    def cuda(key, x):
        keys, sums = key.new_zeros(1 << bits), x.new_zeros(1 << bits)
        launch("group_by", BLOCKS, 256, key, x, items, bits, keys, sums)
        return keys, sums

    def by_hand(key, x):
        """Takes as many copies of the sums as leave three slots for each key."""
        threads, words = 1024, SHARED_BYTES // 8
        copies = min(threads, 1 << ((words // (3 * count) - 1).bit_length() - 1))
        keys, sums = key.new_zeros(1 << bits), x.new_zeros(1 << bits)
        arguments = key, x, items, words // (1 + copies), copies, bits, keys, sums
        launch("group_by_tuned", multiprocessors(x), threads, *arguments, shared_bytes=SHARED_BYTES)
        return keys, sums

    return Case(
        name,
        (FOLDER / "group_by.rdsl").read_text(),
        make,
        in_order_of_appearance,
        limit=None if is_few else 1.5,
        limits={FLOOR: 2.5} if is_few else {EAGER: 0.5},
        sizes={"k": count, "room": items if pattern == "roomy" else count},
        compiled=False,
        cuda=cuda,
        peers={EAGER: sorted_by_key} | ({BY_HAND: by_hand} if is_few else {}),
        tidy=in_order_of,
    )


def dense_groups(reducer, count, small):
    items, groups = (3000, 50) if small else (2 * ITEMS, count)
    is_sum = reducer == "sum<f32>"
    source = (
        f"kernel groups(group: [n]i32, x: [n]{reducer[4:-1]}, out y: [k]{reducer}) {{\n"
        "    forall i in 0..n { y[group[i]] <- x[i]; }\n}\n"
    )

    def make():
        dtype = {"f32": torch.float32, "i32": torch.int32, "u8": torch.uint8}[reducer[4:-1]]
        return [torch.randint(groups, (items,), dtype=torch.int32), uniform(items, dtype=dtype)]

    def eager(group, x):
        if is_sum:
            return x.new_zeros(groups).index_add_(0, group, x)
        return group.new_zeros(groups).scatter_reduce_(0, group.long(), x.int(), "amax")

    def cuda(group, x):
        y = (x if is_sum else group).new_zeros(groups)
        launch(job, BLOCKS // 8, 1024, group, x, items, groups, y, shared_bytes=y.nbytes)
        return y

    job = f"dense_{reducer[:3]}_{reducer[4:-1]}"
    options = {"limits": {FLOOR: 2}, "sizes": {"k": groups}, "compiled": False, "cuda": cuda}
    return Case(f"{job}_{count}", source, make, eager, 1.3, **options)


def grouped_values(small):
    items, groups = (3000, 50) if small else (2 * ITEMS, 1024)
    return groups, lambda: [torch.randint(groups, (items,), dtype=torch.int32), torch.rand(items)]


def group_summaries(small):
    groups, make = grouped_values(small)

    def eager(group, x):
        total = x.new_zeros(groups).index_add_(0, group, x)
        peak = x.new_zeros(groups).scatter_reduce_(0, group.long(), x, "amax")
        return torch.bincount(group, minlength=groups).int(), total, peak

    def cuda(group, x):
        results = group.new_zeros(groups), x.new_zeros(groups), x.new_zeros(groups)
        launch("group_summaries", BLOCKS // 8, 1024, group, x, len(x), groups, *results)
        return results

    options = {"limits": {FLOOR: 2}, "sizes": {"k": groups}, "compiled": False, "cuda": cuda}
    return application("group_summaries", make, eager, 1.3, **options)


def group_variances(small):
    groups, make = grouped_values(small)

    def eager(group, x):
        counts = torch.bincount(group, minlength=groups)
        mean = x.new_zeros(groups).index_add_(0, group, x) / counts
        return x.new_zeros(groups).index_add_(0, group, (x - mean[group]) ** 2) / counts

    def by_hand(group, x):
        blocks, warps = multiprocessors(x), SHARED_BYTES // (12 * groups)
        partials, variance = x.new_empty(blocks, groups, 3), x.new_empty(groups)
        arguments = group, x, len(x), groups, partials
        launch("group_moments_tuned", blocks, 32 * warps, *arguments, shared_bytes=SHARED_BYTES)
        launch("variances_of_moments", groups, 32, partials, blocks, groups, variance)
        return variance

    options = {"limits": {FLOOR: 2}, "sizes": {"k": groups}, "compiled": False, "peers": {BY_HAND: by_hand}}
    return application("group_variances", make, eager, None, **options)


def pattern_in_strings(small):
    strings, letters = (300, 4) if small else (1 << 22, 26)

    def make():
        offsets = torch.cat([torch.zeros(1, dtype=torch.int64), torch.randint(10, 55, (strings,)).cumsum(0)])
        text = torch.randint(letters, (int(offsets[-1]),), dtype=torch.uint8)
        return [text, offsets.int(), text[:4].clone()]

    def eager(text, offsets, pattern):
        starts = (text.unfold(0, len(pattern), 1) == pattern).all(1)
        before = torch.cat([offsets.new_zeros(1), starts.cumsum(0, dtype=torch.int32)])
        return before[offsets[1:] - len(pattern) + 1] > before[offsets[:-1]]

    def cuda(text, offsets, pattern):
        matches = text.new_empty(strings, dtype=torch.bool)
        launch("pattern_in_strings", BLOCKS, 256, text, offsets, strings, pattern, len(pattern), matches)
        return matches

    return application("pattern_in_strings", make, eager, 1.3, compiled=False, cuda=cuda)


def cases(_seed, small):
    return [
        *(group_by(count, small) for count in (1, 128, FEW_KEYS, 1 << 14, 1 << 16, 1 << 20, 1 << 23)),
        *(group_by(1 << 20, small, pattern) for pattern in ("consecutive", "multiples", "hot")),
        *(group_by(count, small, "roomy") for count in (128, 1 << 16)),
        *(dense_groups("sum<f32>", count, small) for count in (4097, 1 << 14, 1 << 15)),
        *(dense_groups(reducer, 1 << 14, small) for reducer in ("max<u8>", "max<i32>")),
        group_summaries(small),
        group_variances(small),
        pattern_in_strings(small),
    ]
