"""Whole jobs under the command: killed, stopped, and on several ranks."""

import signal
import socket
import subprocess
import sys

import pytest
from recording import ENVIRONMENT, Result, command, launch

SETUP = """
import os, sys, time, torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
x = torch.randn(160, 6)
x[93] = 0

class Root(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.head = nn.Linear(6, 6, bias=False), nn.Linear(6, 1)

    def forward(self, x):
        hidden = self.inner(x).square().OPERATION()  # origin
        return self.head(hidden)

def fit(model, rank=0, ranks=1, after_step=lambda step: None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for step, (batch,) in enumerate(DataLoader(TensorDataset(x), 4, sampler=range(rank, 160, ranks))):
        loss = model(batch).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        after_step(step)
    print("reached the end")

model = nn.Sequential(Root())
"""
JOIN = """
torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
"""
# gloo's threads abort the process if they still hold a tensor when Python shuts down, even without nanpost.
# `destroy_process_group` doesn't prevent that.
LEAVE = "\ntime.sleep(0.5)\n"


def script(ending, operation="log"):
    return SETUP.replace("OPERATION", operation) + ending


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun():
    return [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]


def test_the_record_survives_kill_9_and_the_finding_is_printed_at_once(tmp_path):
    ending = "fit(model, after_step=lambda step: step == 25 and (input(), os.kill(os.getpid(), 9)))"
    (tmp_path / "train.py").write_text(script(ending))
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        command(sys.executable, "train.py"), cwd=tmp_path, env=ENVIRONMENT, **pipes
    ) as process:
        assert "step 23: `log` gave -inf in `0`" in next(line for line in process.stderr if "Origin" in line)
        process.communicate("\n")
    assert process.returncode == -signal.SIGKILL
    result = Result(tmp_path / "nanpost-record")
    result.check("bad-data", [93], step=23)
    assert result.entries("step")[-1]["step"] == 25


def test_stop_ends_a_shell_script_with_exit_code_1(tmp_path):
    (tmp_path / "train.py").write_text(script("assert 'nanpost' not in sys.modules\nfit(model)"))
    words = command("sh", "-c", f"{sys.executable} train.py; exit 0", flags=["--stop"])
    done = subprocess.run(words, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "A broken sample [high confidence, measured]" in done.stderr


@pytest.mark.parametrize(("operation", "flags"), [("log", ["--stop"]), ("sqrt", [])])
def test_under_ddp_the_culprit_is_the_rank_that_made_the_value(tmp_path, operation, flags):
    ending = JOIN + "fit(nn.parallel.DistributedDataParallel(model, find_unused_parameters=True), rank, 2)"
    done = launch(tmp_path, script(ending + LEAVE, operation), *torchrun(), flags=flags)
    assert ("reached the end" in done.stdout, done.returncode) == (not flags, len(flags)), done.stderr
    Result(tmp_path / "nanpost-record").check("bad-data", [93], rank=1, step=11, module="0", op=operation)


def test_under_ddp_a_replay_begins_with_the_statistics_from_before_the_step(tmp_path):
    ending = """
x += 1
x[93] = torch.nan
fit(nn.parallel.DistributedDataParallel(nn.Sequential(nn.BatchNorm1d(6), model)), rank, 2)
"""
    launch(tmp_path, script(JOIN + ending + LEAVE), *torchrun())
    Result(tmp_path / "nanpost-record").check("bad-data", [93], rank=1, step=11, phase="input")


def test_a_replay_never_waits_for_other_ranks(tmp_path):
    ending = f"""
class Gathered(nn.Module):
    def forward(self, x):
        parts = [torch.empty_like(x) for _ in range(2)]
        torch.distributed.all_gather(parts, x.detach())
        return x - torch.cat(parts).mean()

def work(rank):
    torch.distributed.init_process_group("gloo", "tcp://127.0.0.1:{free_port()}", rank=rank, world_size=2)
    fit(nn.parallel.DistributedDataParallel(model.append(Gathered())), rank, 2)

torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
"""
    done = launch(tmp_path, script(ending))
    assert done.returncode == 0, done.stderr
    Result(tmp_path / "nanpost-record").check("bad-data", [93], rank=1, step=11, module="0")


def test_fsdp_says_that_it_cannot_replay_and_trace_finds_the_line(tmp_path):
    ending = """
from torch.distributed.fsdp import fully_shard
mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (2,))
fully_shard(model[0], mesh=mesh)
fit(fully_shard(model, mesh=mesh), rank, 2)
"""
    done = launch(tmp_path, script(JOIN + ending + LEAVE), *torchrun())
    assert done.returncode == 0, done.stderr
    result = Result(tmp_path / "nanpost-record")
    assert [result.origin[key] for key in ("step", "rank", "module", "source")] == [11, 1, "0.head", None]
    assert "sharded" in " ".join(result.json["notes"])
    assert "nanpost record --stop --trace 11 -- " in result.json["next_command"]

    launch(tmp_path, script(JOIN + ending), *torchrun(), flags=["--stop", "--trace", "11"])
    Result(tmp_path / "nanpost-record").check("loss-singularity", rank=1, step=11, module="0", op="log")
