"""PageRank over a graph whose edges are split between processes.

    mpirun -n 4 python pagerank.py EDGES [DEVICE]

EDGES has a line for each link: the numbers, from 0, of the page it is on and the page it leads to.
"""

import sys
from pathlib import Path

import numpy as np
from mpi4py import MPI

import rdslc


def main(path: str, device: str | None = None) -> None:
    world = MPI.COMM_WORLD
    edges = np.loadtxt(path, dtype=np.int32, ndmin=2)
    source, target = np.array_split(edges, world.size)[world.rank].T

    graph = rdslc.load(Path(__file__).with_suffix(".rdsl"), device=device, comm=world)
    rank = graph.pagerank(source, target, n=edges.max() + 1)

    if world.rank == 0:
        for page in np.argsort(-rank, kind="stable")[:10]:
            print(page, rank[page])


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
