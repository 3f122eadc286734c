"""The all-gather that joins processes, over mpi4py or torch.distributed."""

import sys
from collections.abc import Callable
from ctypes import c_uint8
from typing import Any

import numpy as np

from . import _native

Gather = Callable[[Any, Any], None]


def _over_torch(group: Any) -> tuple[int, int, Gather]:
    torch = sys.modules["torch"]
    count = group.size()
    device = "cpu" if "cpu:" in torch.distributed.get_backend_config(group) else "cuda"

    def gather(send: Any, receive: Any) -> None:
        parts = torch.empty((count, len(send)), dtype=torch.uint8, device=device)
        torch.distributed.all_gather(list(parts), torch.from_numpy(send).to(device), group=group)
        receive[:] = parts.cpu().numpy().ravel()

    return group.rank(), count, gather


def _connect(comm: Any) -> tuple[int, int, Gather]:
    if isinstance(comm, getattr(sys.modules.get("mpi4py.MPI"), "Intracomm", ())):
        return comm.Get_rank(), comm.Get_size(), comm.Allgather
    if isinstance(comm, getattr(sys.modules.get("torch.distributed"), "ProcessGroup", ())):
        return _over_torch(comm)
    kind = type(comm).__name__
    raise TypeError(f"comm must be an mpi4py communicator or a torch.distributed group, not {kind}")


def _bytes_at(address: int, count: int) -> Any:
    return np.asarray((c_uint8 * count).from_address(address))


class Processes:
    def __init__(self, comm: Any) -> None:
        self.rank, self.count, self._gather = _connect(comm)
        self.exchanges = 0
        self.failure: BaseException | None = None
        self.callback = _native.AllGather(self._all_gather)

    def _all_gather(self, _user: int | None, send: int, receive: int, size: int) -> int:
        self.exchanges += 1
        # The transport gets copies, since a traceback could keep its arguments alive.
        try:
            gathered = np.empty(size * self.count, np.uint8)
            self._gather(_bytes_at(send, size).copy(), gathered)
            _bytes_at(receive, len(gathered))[:] = gathered
        except BaseException as failure:  # nothing can unwind through C
            self.failure = failure
            return 1
        return 0
