"""The lab's workloads, by the code of their fix. Each yields after every training step."""

import gc
from collections.abc import Callable, Generator

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

Steps = Generator[None, None, None]
Workload = Callable[[torch.device, bool], Steps]
BATCH = 64


def trainer(
    device: torch.device, width: int = 0, layers: int = 4, *, fused: bool = True, half: bool = False
) -> Callable[[torch.Tensor], torch.Tensor]:
    """One step of a perceptron. By default it is wide enough to keep the device busy."""
    width = width or (1024 if device.type == "cpu" else 8192)
    hidden = (nn.Sequential(nn.Linear(width, width), nn.GELU()) for _ in range(layers))
    model = nn.Sequential(nn.Linear(256, width), *hidden).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-6, foreach=False, fused=fused)

    def step(batch: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=half):
            loss: torch.Tensor = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


class Samples(Dataset[torch.Tensor]):
    """Each costs the CPU some work, as decoding an image does."""

    def __len__(self) -> int:
        return 1_000_000

    def __getitem__(self, index: int) -> torch.Tensor:
        noise = np.random.default_rng(index).standard_normal((100, 256), np.float32)
        return torch.from_numpy(np.sort(noise, axis=0)[50])


def slow_loader(device: torch.device, fixed: bool) -> Steps:
    step = trainer(device)
    for batch in DataLoader(Samples(), BATCH, num_workers=4 if fixed else 0):
        step(batch.to(device))
        yield


def collecting(device: torch.device, fixed: bool) -> Steps:
    step, batch = trainer(device), torch.randn(BATCH, 256, device=device)
    if fixed:
        gc.collect()
        gc.freeze()
    try:
        for number in range(1_000_000):
            step(batch)
            if not fixed and number % 4 == 2:
                gc.collect()
            yield
    finally:
        gc.unfreeze()


def reading_back(device: torch.device, fixed: bool) -> Steps:
    large, small = trainer(device), trainer(device, 256, 40)
    batch, total = torch.randn(BATCH, 256, device=device), torch.zeros((), device=device)
    while True:
        loss = large(batch)
        total += loss if fixed else loss.item()
        small(batch)
        yield


def uploading(device: torch.device, fixed: bool) -> Steps:
    step, batch = trainer(device), torch.randn(1000 * BATCH, 256, pin_memory=fixed)
    while True:
        step(batch.to(device, non_blocking=fixed)[:BATCH])
        yield


def _repeating(step: Callable[[torch.Tensor], object], batch: torch.Tensor) -> Steps:
    while True:
        step(batch)
        yield


def in_fp32(device: torch.device, fixed: bool) -> Steps:
    return _repeating(trainer(device, half=fixed), torch.randn(4096, 256, device=device))


def unfused_optimizer(device: torch.device, fixed: bool) -> Steps:
    return _repeating(trainer(device, fused=fixed), torch.randn(BATCH, 256, device=device))


def small_kernels(device: torch.device, fixed: bool) -> Steps:
    model = (
        nn.Sequential(*(nn.Linear(256, 256) for _ in range(200))).to(device).requires_grad_(False)
    )
    batch, graph = torch.randn(BATCH, 256, device=device), torch.cuda.CUDAGraph()
    model(batch)
    if not fixed:
        return _repeating(model, batch)
    with torch.cuda.graph(graph):
        model(batch)
    return _repeating(lambda _: (model, graph.replay()), batch)


ON_ANY_DEVICE: dict[str, Workload] = {
    "input_preparation": slow_loader,
    "garbage_collection": collecting,
}
ON_A_GPU: dict[str, Workload] = {
    "blocking_sync": reading_back,
    "host_to_device_copies": uploading,
    "mixed_precision": in_fp32,
    "fused_optimizer": unfused_optimizer,
    "launch_overhead": small_kernels,
}
