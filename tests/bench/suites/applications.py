"""Jobs from vision, recommenders, solvers and simulation. Their kernels are in sources/."""

import functools
import itertools
import warnings
from pathlib import Path

import numpy
import torch
from torch.nn import functional

from .case import Case, uniform, uniform_arrays

MEAN_LIMIT = None
FOLDER = Path(__file__).parent / "sources"
BLOCKS = 2048  # of a plain CUDA kernel that strides over its work


def application(name, make, eager, limit, **options):
    return Case(name, (FOLDER / f"{name}.rdsl").read_text(), make, eager, limit, **options)


@functools.cache
def plain_kernel(name):
    import cupy

    return cupy.RawKernel((FOLDER / "plain.cu").read_text(), name)


def launch(name, blocks, threads, *arguments, shared_bytes=0):
    """On the default stream, which CuPy and PyTorch share."""
    words = [numpy.uint64(a.data_ptr()) if torch.is_tensor(a) else numpy.int32(a) for a in arguments]
    kernel = plain_kernel(name)
    if shared_bytes:
        kernel.max_dynamic_shared_size_bytes = shared_bytes
    kernel((blocks,), (threads,), tuple(words), shared_mem=shared_bytes)


def batch_norm_statistics(small):
    def eager(x):
        variance, mean = torch.var_mean(x, (0, 2, 3), correction=0)
        return mean, variance

    shape = (3, 5, 7, 7) if small else (64, 256, 56, 56)
    return application("batch_norm_statistics", lambda: [uniform(*shape) + 0.5], eager, 1.1)


def group_norm_nhwc(small):
    def eager(x, gain, bias):
        return functional.group_norm(x.permute(0, 3, 1, 2), 32, gain, bias).permute(0, 2, 3, 1)

    shape = (2, 3, 5, 64) if small else (32, 64, 64, 320)
    return application("group_norm_nhwc", uniform_arrays(shape, shape[3:], shape[3:]), eager, 1.1)


def ragged(count, mean_length, bound):
    """The offsets of `count` lists, and their entries, which are below `bound`."""
    offsets = functional.pad(torch.randint(2 * mean_length + 1, (count,)).cumsum(0), (1, 0)).int()
    return offsets, torch.randint(bound, (offsets[-1].item(),), dtype=torch.int32)


def embedding_bags(small):
    def eager(offsets, index, table):
        return functional.embedding_bag(index, table, offsets, mode="sum", include_last_offset=True)

    bags, rows = (9, 50) if small else (1 << 15, 1 << 18)
    return application("embedding_bags", lambda: [*ragged(bags, 32, rows), uniform(rows, 128)], eager, 1.1)


def sparse_times_dense(small):
    def make():
        offsets, column = ragged(n, 16, n)
        return [offsets, column, uniform(len(column)), uniform(n, 64)]

    def eager(offsets, column, value, dense):
        with torch.sparse.check_sparse_tensor_invariants(False):  # a row's columns are not sorted
            sparse = torch.sparse_csr_tensor(offsets, column, value, (n, n), device=value.device)
        return sparse @ dense

    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    n = 30 if small else 1 << 19
    return application("sparse_times_dense", make, eager, 1.1, compiled=False)


def stencil_residual(small):
    def eager(u, f):
        mid, low, high = slice(1, -1), slice(None, -2), slice(2, None)
        around = u[low, mid, mid] + u[high, mid, mid] + u[mid, low, mid] + u[mid, high, mid]
        around = around + u[mid, mid, low] + u[mid, mid, high]
        return torch.linalg.vector_norm(f[mid, mid, mid] - (6 * u[mid, mid, mid] - around))

    def cuda(u, f):
        squares = u.new_zeros(())
        launch("stencil_residual", BLOCKS, 256, u, f, side, squares)
        return squares.sqrt()

    side = 12 if small else 256
    return application("stencil_residual", uniform_arrays([side] * 3, [side] * 3), eager, 1.2, cuda=cuda)


def image_statistics(small):
    def eager(image):
        pixels = image[:, :width]
        return pixels.amin(), pixels.amax(), pixels.sum(), pixels.int().square().sum()

    def cuda(image):
        found = image.new_zeros(4, dtype=torch.int64)
        launch("image_statistics", BLOCKS, 256, image, height, width, pitch, found)
        return 255 - found[0], *found[1:]

    def make():
        image = uniform(height, pitch, dtype=torch.uint8)
        image[:, :width].clamp_(3, 250)  # so that a read of the padding shows
        return [image]

    height, width, pitch = (20, 100, 128) if small else (12000, 16000, 16384)
    return application("image_statistics", make, eager, 1.2, sizes={"width": width}, cuda=cuda)


def neighbour_forces(small):
    def make():
        """A shaken lattice. Coordinates are multiples of 1/64, so that no rounding decides the cutoff."""
        lattice = torch.cartesian_prod(*[torch.arange(side)] * 3)
        position = 1.125 * lattice + torch.randint(-4, 5, lattice.shape) / 64
        near = sorted(itertools.product(range(-2, 3), repeat=3), key=lambda step: sum(d * d for d in step))
        steps = torch.tensor([(x * side + y) * side + z for x, y, z in near[1:65]])
        return [position, ((torch.arange(side**3)[:, None] + steps) % side**3).int()]

    def eager(position, neighbour):
        apart = position[:, None] - position[neighbour]
        r2 = apart.square().sum(2)
        r6 = r2.reciprocal() ** 3
        push = torch.where(r2 < 6.25, 24 * r6 * (2 * r6 - 1) / r2, 0)
        return (push[..., None] * apart).sum(1), (push * r2).sum() / 2

    def cuda(position, neighbour):
        force, virial = torch.empty_like(position), position.new_zeros(())
        launch("neighbour_forces", BLOCKS, 256, position, neighbour, *neighbour.shape, force, virial)
        return force, virial

    side = 6 if small else 100
    return application("neighbour_forces", make, eager, 1.3, cuda=cuda)


def n_body(small):
    def eager(body):
        def pulled(some):
            apart = body[None, :, :3] - some[:, None, :3]
            pull = body[:, 3] * (apart.square().sum(2) + 0.01).rsqrt() ** 3
            return (pull[..., None] * apart).sum(1)

        return torch.cat([pulled(some) for some in body.split(512)])

    def cuda(body):
        acceleration = body.new_empty(n, 3)
        launch("n_body", n // 256, 256, body, n, acceleration)
        return acceleration

    n = 256 if small else 65536
    return application("n_body", lambda: [torch.rand(n, 4)], eager, 1.3, compiled=False, cuda=cuda)


def kmeans_step(small):
    def make():
        """The clusters lie far apart, so that no rounding decides a point's."""
        centre = uniform(k, d)
        return [centre[torch.randperm(n) % k] + uniform(n, d) / 2, centre]

    def eager(x, centre):
        nearest = torch.addmm(centre.square().sum(1), x, centre.T, alpha=-2).argmin(1)
        members = x.new_zeros(k).index_add_(0, nearest, x.new_ones(n))
        return torch.zeros_like(centre).index_add_(0, nearest, x) / members[:, None]

    def cuda(x, centre):
        totals, members = torch.zeros_like(centre), x.new_zeros(k)
        launch("kmeans_step", n // 128, 128, x, centre, totals, members)
        return totals / members[:, None]

    n, k, d = 128 if small else 1 << 19, 64, 128
    return application("kmeans_step", make, eager, 3, cuda=cuda)


def covariance(small):
    def eager(x):
        centred = x - x.mean(0)
        return centred.T @ centred / (n - 1)

    def cuda(x):
        products = x.new_zeros(64, 64)
        launch("covariance", BLOCKS // 4, 256, x, x.mean(0), n, products)
        return products / (n - 1)

    n = 64 if small else 1 << 20
    return application("covariance", lambda: [uniform(n, 64) + uniform(n, 1)], eager, 3, cuda=cuda)


def cases(_seed, small):
    beside_pytorch = [batch_norm_statistics, group_norm_nhwc, embedding_bags, sparse_times_dense]
    beside_cuda = [stencil_residual, image_statistics, neighbour_forces, n_body, kmeans_step, covariance]
    return [case(small) for case in beside_pytorch + beside_cuda]
