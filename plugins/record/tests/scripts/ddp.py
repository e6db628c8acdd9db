"""A data-parallel job on the CPU."""

import os

import torch
from torch import distributed, nn

distributed.init_process_group("gloo")
torch.manual_seed(distributed.get_rank())
model = nn.parallel.DistributedDataParallel(nn.Linear(32, 32))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(100):
    optimizer.zero_grad()
    model(torch.randn(8, 32)).square().mean().backward()
    optimizer.step()
if os.environ["RANK"] == "0":
    print(model.module.weight.sum().item(), flush=True)
distributed.barrier()
# A gloo thread may be the last to hold the final step's work, and needs the GIL to free it. If it
# asks while Python is finalising, the process aborts, recorded or not (pytorch/pytorch#179291).
os._exit(0)
