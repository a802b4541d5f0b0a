"""Helpers that train small models under the recorder."""

import json
import linecache
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import nanpost

torch = pytest.importorskip("torch")
torch.set_num_threads(1)
nn, F = torch.nn, torch.nn.functional
DataLoader, TensorDataset = torch.utils.data.DataLoader, torch.utils.data.TensorDataset

SAMPLES, BATCH, BAD = 160, 8, 93
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}


def table(samples=SAMPLES):
    """Features and positive targets."""
    torch.manual_seed(0)
    x = torch.randn(samples, 6)
    return x, x[:, 0].abs() + 1


def loader(*columns, batch=BATCH, **options):
    return DataLoader(TensorDataset(*columns), batch, **options)


def mlp(*middle):
    return nn.Sequential(nn.Linear(6, 16), *middle, nn.ReLU(), nn.Linear(16, 1), nn.Flatten(0))


class Root(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(6, 6, bias=False)

    def forward(self, x):
        return self.inner(x).square().sqrt()  # origin


def zero_row():
    x, y = table()
    x[BAD] = 0
    return loader(x, y)


def ratio(out, y):
    return ((out - y) / y).abs().mean()  # origin


def fit(model, batches, loss_of=F.mse_loss, optimizer=None, epochs=1):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(epochs):
        for x, *rest in batches:
            loss = loss_of(model(x), *rest)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


class Result:
    def __init__(self, folder):
        self.folder = folder
        self.diagnosis = nanpost.analyze(folder)
        self.json = self.diagnosis.to_dict()
        self.verdict, self.origin = self.json["verdict"], self.json["origin"]
        failed = [entry for entry in self.entries() if entry.get("kind") == "off"]
        assert not failed, failed[0]["traceback"]

    def entries(self, kind=None, rank=0):
        lines = (self.folder / f"rank{rank}.nanpost.jsonl").read_text().splitlines()
        return [entry for entry in map(json.loads, lines) if kind in (None, entry.get("kind"))]

    @property
    def blamed(self):
        return [sample["index"] for sample in self.origin["samples"]]

    @property
    def replays(self):
        return {replay["change"]: replay["finite"] for replay in self.origin["replays"]}

    def check(self, cause, samples=(), **fields):
        """The line of the origin must end in `# origin`."""
        assert self.verdict == "diverged"
        found = self.entries("origin", self.origin["rank"] or 0)[-1]
        assert {key: self.origin[key] for key in fields} == fields, found
        assert self.blamed == list(samples), found
        assert (self.json["causes"][0]["id"], self.json["causes"][0]["confidence"]) == (cause, "high"), found
        if self.origin["phase"] != "input":
            source = self.origin["source"]
            file = next(p for p in (Path(source["file"]), self.folder.parent / source["file"]) if p.exists())
            assert linecache.getline(str(file), source["line"]).rstrip().endswith("# origin"), found


def recorded(folder, train, *args, **options):
    with nanpost.record(folder / "record", **options):
        train(*args)
    return Result(folder / "record")


def command(*words, flags=()):
    return [sys.executable, "-m", "nanpost", "record", *flags, "--", *map(str, words)]


def launch(folder, script, *words, flags=(), environment=None, **options):
    """Runs a script as `train.py` under the command. `words` stand between Python and the script."""
    (folder / "train.py").write_text(textwrap.dedent(script))
    return subprocess.run(
        command(sys.executable, *words, "train.py", flags=flags),
        cwd=folder,
        env=ENVIRONMENT | (environment or {}),
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
