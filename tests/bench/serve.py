"""A model server under a steady load of requests, for the checks of sm-try.

usage: python3 serve.py SECONDS

It answers 100 requests a second from a CUDA graph, and prints each half second's slow latency as `p95=MS`.
At its end it prints the word `served`, the times of its first and its last request, and the p95 of all.
"""

import sys
import time

import torch

RATE = 100
torch.set_num_threads(1)
torch.set_grad_enabled(False)
half = {"device": "cuda", "dtype": torch.bfloat16}
layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True, **half)
model, tokens = torch.nn.TransformerEncoder(layer, 12).eval(), torch.randn(8, 128, 768, **half)
model(tokens)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    model(tokens)


def p95(latencies: list[float]) -> float:
    return sorted(latencies)[len(latencies) * 95 // 100]


start, latencies = time.time(), []
for request in range(int(float(sys.argv[1]) * RATE)):
    due = start + request / RATE
    time.sleep(max(0.0, due - time.time()))
    graph.replay()
    torch.cuda.synchronize()
    latencies.append((time.time() - due) * 1e3)
    if len(latencies) % (RATE // 2) == 0:
        print(f"p95={p95(latencies[-RATE // 2 :]):.2f}", flush=True)
print(f"served {start} {time.time()} {p95(latencies):.2f}")
