"""An ordinary training script, with a data loader, a tqdm bar and a checkpoint, for the checks of sm-try.

usage: python3 train.py STEPS [--compile]

At its end it prints the time at which each step ended, behind the word `steps`.
"""

import sys
import time

import torch
from tqdm import tqdm

torch.set_num_threads(1)
steps, batch = int(sys.argv[1]), 64
layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
encoder = torch.nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)
model = torch.nn.Sequential(torch.nn.Embedding(1000, 768), encoder).cuda()
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
rows = torch.utils.data.TensorDataset(torch.randint(1000, (steps * batch, 256)))
loader = torch.utils.data.DataLoader(rows, batch, num_workers=2, pin_memory=True)


def loss_of(output: torch.Tensor) -> torch.Tensor:
    return output.float().square().mean()


criterion = torch.compile(loss_of) if "--compile" in sys.argv else loss_of
times = []
for (tokens,) in tqdm(loader):
    with torch.autocast("cuda", torch.bfloat16):
        loss = criterion(model(tokens.cuda(non_blocking=True)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    times.append(time.time())
torch.save(model[0].state_dict(), "checkpoint.pt")
print("steps", *times)
