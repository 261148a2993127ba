"""Processes that hold a GPU and do little or nothing, for the checks of `stalled` and of sleepers.

usage: python3 waiters.py KIND SECONDS [RANK]

Each prints `started` when it has loaded. The kinds `late` and `exchange` need two processes, ranks 0 and 1, which share
the card and talk through sockets.
"""

import os
import sys
import time
from collections.abc import Callable

import torch

kind, seconds = sys.argv[1], float(sys.argv[2])
rank = int(sys.argv[3]) if len(sys.argv) > 3 else 0
torch.set_num_threads(1)


def repeat(step: Callable[[], object]) -> None:
    step()
    print("started", flush=True)
    end = time.time() + seconds
    while time.time() < end:
        step()


def all_reduce() -> Callable[[], object]:
    os.environ.update(NCCL_HOSTID=f"rank{rank}", NCCL_SOCKET_IFNAME="lo")
    torch.distributed.init_process_group("nccl", "tcp://127.0.0.1:29517", world_size=2, rank=rank)
    # Integers, so that not even the sum is arithmetic.
    numbers = torch.zeros(256, device="cuda", dtype=torch.int32)
    return lambda: (torch.distributed.all_reduce(numbers), torch.cuda.synchronize())


def late() -> None:
    """Rank 0 waits in an all-reduce, to which rank 1 comes late."""
    step = all_reduce()
    step()
    print("started", flush=True)
    time.sleep(seconds * rank)
    step()


def exchange() -> None:
    """All-reduces of 1 KiB, and nothing else."""
    step, is_over = all_reduce(), torch.zeros(1, device="cuda", dtype=torch.int32)
    step()
    print("started", flush=True)
    end = time.time() + seconds
    while not is_over.item():
        for _ in range(100):
            step()
        torch.distributed.all_reduce(is_over.fill_(time.time() > end))


def integers() -> None:
    """Hashes integers in registers, with one warp on each of eight SMs."""
    import cupy

    source = """extern "C" __global__ void mix(unsigned *out) {
        unsigned x = threadIdx.x + 1;
        for (int i = 0; i < 5000000; i++) { x ^= x << 13; x ^= x >> 17; x ^= x << 5; }
        if (!x) *out = x;
    }"""
    kernel, out = cupy.RawKernel(source, "mix"), cupy.zeros(1, cupy.uint32)
    repeat(lambda: (kernel((8,), (32,), (out,)), cupy.cuda.runtime.deviceSynchronize()))


def sleep() -> None:
    held = torch.zeros(1 << 28, device="cuda")
    repeat(lambda: (time.sleep(1), held))


def thin() -> None:
    """3 ms of work in each second."""
    x = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    repeat(lambda: (x @ x, x @ x, torch.cuda.synchronize(), time.sleep(1)))


def blocking() -> None:
    """Long kernels, for which it waits without spinning."""
    x, done = torch.randn(20480, 20480, device="cuda", dtype=torch.float64), torch.cuda.Event(blocking=True)
    repeat(lambda: (x @ x, done.record(), done.synchronize()))


{job.__name__: job for job in (late, exchange, integers, sleep, thin, blocking)}[kind]()
if torch.distributed.is_initialized():
    torch.distributed.destroy_process_group()
