"""The processes of a run: one, or those that torchrun started."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import nn

from hunch import Error

Item = TypeVar("Item")

LONGEST_WAIT = timedelta(days=1)  # for a process that has more features to compute than the others


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    count: int = 1
    on_this_machine: int = 1

    @staticmethod
    @contextmanager
    def join(device_type: str | None) -> Iterator["Ranks"]:
        device = torch.device("cpu")
        if device_type == "cuda" or (device_type is None and torch.cuda.is_available()):
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
            if device.index >= torch.cuda.device_count():
                raise Error("unsupported", f"PyTorch finds no GPU {device.index}; --device cpu trains without one")
            torch.cuda.set_device(device)
            torch.set_float32_matmul_precision("high")
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            yield Ranks(device)
            return
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=LONGEST_WAIT)
        try:
            yield Ranks(device, dist.get_rank(), dist.get_world_size(), int(os.environ.get("LOCAL_WORLD_SIZE", "1")))
        finally:
            dist.destroy_process_group()

    @property
    def is_first(self) -> bool:
        """The first process alone reports and writes."""
        return self.rank == 0

    @property
    def has_bfloat16(self) -> bool:
        """Emulated, it would be far slower than float32."""
        if self.device.type == "cuda":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        return bool(torch.cpu._is_avx512_bf16_supported())

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.count]

    def sum(self, values: Sequence[float]) -> list[float]:
        """Waits for all processes."""
        totals = torch.tensor(values, dtype=torch.float64, device=self.device)
        if self.count > 1:
            dist.all_reduce(totals)
        return totals.tolist()

    def of_first(self, data: bytes) -> bytes:
        """What the first process passed."""
        if self.count == 1:
            return data
        size = int(self.sum([len(data) if self.is_first else 0])[0])
        if size == 0:
            return b""
        buffer = torch.frombuffer(bytearray(data if self.is_first else size), dtype=torch.uint8).to(self.device)
        dist.broadcast(buffer, 0)
        return buffer.cpu().numpy().tobytes()

    def in_step(self, module: nn.Module) -> nn.Module:
        """The module, with the first process's state and with its gradients averaged over all."""
        if self.count == 1:
            return module
        for tensor in module.state_dict().values():
            dist.broadcast(tensor, 0)
        return nn.parallel.DistributedDataParallel(module, broadcast_buffers=False)
