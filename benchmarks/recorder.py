"""The recorder's cost per step on a transformer, beside PyTorch's anomaly mode.

    python benchmarks/recorder.py [--rounds N] [--batch N] [--length N] [--width N] [--layers N] [--cuda]

The three ways take turns in one process, on one thread. Each round's CPU time is divided by that of the
plain steps beside it, and the median is reported, so that other work on the machine matters little.
With `--cuda` the model runs in bfloat16 autocast, and the time is the clock's.
"""

from __future__ import annotations

import argparse
import contextlib
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import torch
from torch import nn

import nanpost

VOCABULARY, HEAD_WIDTH = 4000, 64
WARM_UP, TIMED = 2, 4  # steps of each turn; the recorder's first step searches for the model


class Transformer(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(VOCABULARY, width), nn.Linear(width, VOCABULARY)
        layer = nn.TransformerEncoderLayer(
            width, width // HEAD_WIDTH, 4 * width, batch_first=True, norm_first=True
        )
        self.layers = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.layers(self.embed(tokens)))


def step_seconds(
    model: nn.Module, optimizer: torch.optim.Optimizer, loader: torch.utils.data.DataLoader
) -> float:
    device, began = next(model.parameters()).device, 0.0
    for step, (batch,) in enumerate(loader):
        began = now(device) if step == WARM_UP else began
        tokens = batch.to(device, non_blocking=True)
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return (now(device) - began) / TIMED


def now(device: torch.device) -> float:
    if device.type == "cpu":
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--length", type=int, default=64)
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--cuda", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = Transformer(options.width, options.layers).to("cuda" if options.cuda else "cpu")
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    tokens = torch.randint(VOCABULARY, (options.batch * (WARM_UP + TIMED), options.length + 1))
    loader = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(tokens), options.batch, shuffle=True, pin_memory=options.cuda
    )
    with tempfile.TemporaryDirectory() as folder:
        ways = {
            "plain": contextlib.nullcontext,
            "nanpost record": lambda: nanpost.record(folder),
            "anomaly mode": torch.autograd.detect_anomaly,
        }
        seconds: dict[str, list[float]] = {name: [] for name in ways}
        for turn in range(options.rounds):
            for name in [*ways, *ways][turn % len(ways) :][: len(ways)]:
                with ways[name]():
                    seconds[name].append(step_seconds(model, optimizer, loader))
        recorded = Path(folder, "rank0.nanpost.jsonl").read_text().count('"kind":"step"')
    assert recorded == WARM_UP + TIMED, "the recorder was not on"
    size = sum(weight.numel() for weight in model.parameters()) / 1e6
    print(f"{size:.1f}M parameters, batches of {options.batch} x {options.length}, torch {torch.__version__}")
    for name, times in seconds.items():
        ratios = [own / plain for own, plain in zip(times, seconds["plain"], strict=True)]
        low, middle, high = statistics.quantiles(ratios, n=4)
        usual = 1000 * statistics.median(times)
        print(f"{name:15} {usual:6.0f} ms  {middle:.3f}x  (quartiles {low:.3f} to {high:.3f})")


if __name__ == "__main__":
    main()
