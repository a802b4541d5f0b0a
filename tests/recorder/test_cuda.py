"""What differs on a GPU: kernels, streams, graphs, the backward pass's own thread, and waiting."""

import math
import warnings

import pytest
from recording import (
    BAD,
    BATCH,
    F,
    Result,
    Root,
    fit,
    launch,
    loader,
    mlp,
    nn,
    ratio,
    recorded,
    table,
    torch,
    zero_row,
)
from torch.utils.checkpoint import checkpoint

import nanpost

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.filterwarnings("ignore"),
]
STEP = BAD // BATCH


def on_gpu(batches):
    for batch in batches:
        yield [part.cuda(non_blocking=True) for part in batch]


def from_pinned_workers(x, y):
    return on_gpu(loader(x, y, shuffle=True, num_workers=2, pin_memory=True))


def from_another_stream(x, y):
    stream, waiting = torch.cuda.Stream(), None
    for batch in loader(x, y, pin_memory=True):
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.stream(stream):
            copied = [part.cuda(non_blocking=True) for part in batch]
        if waiting:
            yield waiting
        waiting = copied


def from_the_device(x, y):
    x, y = x.cuda(), y.cuda()
    for rows in torch.randperm(len(x), device="cuda").split(BATCH):
        yield x[rows], y[rows]


@pytest.mark.parametrize("batches", [from_pinned_workers, from_another_stream, from_the_device])
@pytest.mark.parametrize("value", [0, math.nan])
def test_a_sample_is_followed_to_the_device(tmp_path, batches, value):
    x, y = table()
    y[BAD] = value
    result = recorded(tmp_path, fit, mlp(nn.Dropout(0.1)).cuda(), batches(x, y), ratio)
    result.check("bad-data", [BAD], phase="loss" if value == 0 else "input")


class Rooted(nn.Module):
    def __init__(self, call=lambda module, x: module(x)):
        super().__init__()
        self.root, self.head, self.call = Root(), mlp(), call

    def forward(self, x):
        return self.head(self.call(self.root, x))


CALLS = {
    "plain": lambda module, x: module(x),
    "checkpoint": lambda module, x: checkpoint(module, x, use_reentrant=False),
    "reentrant": lambda module, x: checkpoint(module, x.requires_grad_(), use_reentrant=True),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_nan_in_the_thread_of_the_backward_pass(tmp_path, call):
    result = recorded(tmp_path, fit, Rooted(call).cuda(), on_gpu(zero_row()))
    result.check("bad-data", [BAD], step=STEP, phase="backward", module="root", op="sqrt")


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_compiled_kernels(tmp_path, mode):
    torch.compiler.reset()
    model = torch.compile(Rooted().cuda(), mode=mode)
    x, y = table()
    y[BAD] = 0
    recorded(tmp_path, fit, model, on_gpu(loader(x, y)), ratio).check("bad-data", [BAD], step=STEP)


class Whole(nn.Sequential):
    def forward(self, x):
        return super().forward(x)  # origin


def scaled_training(model, x, y, scale=2.0**24, **options):
    optimizer = torch.optim.AdamW(model.cuda().parameters(), lr=1e-3, **options)
    scaler = torch.amp.GradScaler(init_scale=scale)
    for inputs, targets in on_gpu(loader(x, y, pin_memory=True)):
        with torch.autocast("cuda"):
            loss = F.mse_loss(model(inputs), targets)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()


@pytest.mark.parametrize("options", [{}, {"fused": True}, {"capturable": True}], ids=str)
def test_float16_with_a_loss_scaler(tmp_path, options):
    x, y = table(480)
    result = recorded(tmp_path, lambda: scaled_training(Whole(mlp()), x, y, **options))
    assert (result.verdict, result.entries("step")[0]["skipped"]) == ("healthy", True)
    x[80:] *= 1e6
    result = recorded(tmp_path, lambda: scaled_training(Whole(mlp()), x, y, **options))
    result.check("mixed-precision", step=10)
    assert result.replays["float32"]


def waits(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            action()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


def test_a_healthy_step_waits_for_the_device_once(tmp_path):
    models = [mlp(nn.BatchNorm1d(16), nn.Dropout()).cuda() for _ in range(2)]
    plain = waits(lambda: scaled_training(models[0], *table(), 8.0, fused=True))
    watched = waits(lambda: recorded(tmp_path, lambda: scaled_training(models[1], *table(), 8.0, fused=True)))
    assert watched - plain == len(loader(*table())) + 1  # and once at the end


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.body = nn.LSTM(6, 6, 2), mlp(nn.BatchNorm1d(16), nn.Dropout(0.3))

    def forward(self, x):
        return self.body(self.lstm(x)[0])


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, 4, 1), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten())
        self.head = nn.Linear(24, 1)

    def forward(self, x):
        return self.head(self.layers(x.view(-1, 1, 2, 3)))[:, 0]


@pytest.mark.parametrize("kind", [Recurrent, Convolutional])
@pytest.mark.parametrize("bad_target", [1, 0], ids=["healthy", "replayed"])
def test_the_weights_are_bit_for_bit_the_same(tmp_path, kind, bad_target):
    def train():
        x, y = table()
        y[BAD] = bad_target
        model = kind().cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        for inputs, targets in on_gpu(loader(x, y)):
            loss = F.mse_loss(model(inputs), targets.log())
            if loss.isfinite():
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        return model.state_dict()

    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        plain = train()
        with nanpost.record(tmp_path):
            watched = train()
    assert bad_target or Result(tmp_path).blamed == [BAD]
    assert all(torch.equal(plain[key], watched[key]) for key in plain)


def test_the_device_is_not_blamed_where_a_replay_cannot_draw_the_same_dropout(tmp_path):
    calls, model = iter(range(10_000)), Recurrent().cuda()
    model.lstm.dropout = 0.2
    model.body.register_forward_hook(lambda _, __, out: out * math.nan if next(calls) == 12 else out)
    result = recorded(tmp_path, fit, model, on_gpu(loader(*table())))
    assert (result.origin["step"], result.replays) == (12, {})


def test_an_eps_that_is_zero_in_float16(tmp_path):
    def train():
        model = mlp().half().cuda()
        model[0].bias.data[0] = -100  # a dead unit has no gradient
        optimizer = torch.optim.Adam(model.parameters())
        for x, y in on_gpu(loader(*table())):
            F.mse_loss(model(x.half()).float(), y).backward()
            optimizer.step()  # origin

    recorded(tmp_path, train).check("optimizer-setup", step=0, phase="update")


def test_a_fault_of_the_device_alone(tmp_path):
    class Faulty(nn.Module):
        def forward(self, x):
            one = torch.ones(1).cuda() * torch.ones(1, device="cuda")
            return x * one * (math.nan if x.is_cuda else 1)  # origin

    result = recorded(tmp_path, fit, mlp(Faulty()).cuda(), on_gpu(loader(*table())))
    result.check("environment", step=0)
    assert result.replays["cpu"]


def test_the_device_is_not_blamed_for_exploding_weights(tmp_path):
    for lr in (1.0, 30.0, 1e4, 1e12):
        model = Whole(mlp(nn.Linear(16, 16))).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=lr, momentum=0.9)
        result = recorded(tmp_path, fit, model, on_gpu(loader(*table(800))), F.mse_loss, optimizer)
        assert (result.json["causes"][0]["id"], result.blamed) == ("lr-too-high", [])


def test_lightning_in_mixed_precision(tmp_path):
    lightning = pytest.importorskip("lightning")

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = mlp()

        def training_step(self, batch, _):
            return ratio(self.net(batch[0]), batch[1].log())

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    x, y = table()
    y += 1
    y[BAD] = 1
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    trainer = lightning.Trainer(accelerator="gpu", devices=1, max_epochs=1, precision="16-mixed", **quiet)
    result = recorded(tmp_path, trainer.fit, Task(), loader(x, y))
    assert (result.origin["step"], result.origin["op"], result.blamed) == (STEP, "div", [BAD])


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_trainer_with_fused_attention(tmp_path, precision):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(vocab_size=32, attention_dropout=0.1, **sizes)
    samples = [{"input_ids": list(range(4 + i % 9)), "labels": list(range(4 + i % 9))} for i in range(24)]
    samples[13]["labels"] = [-100] * len(samples[13]["labels"])
    options = {"report_to": "none", "save_strategy": "no", "gradient_checkpointing": True, precision: True}
    pytest.importorskip("accelerate").state.AcceleratorState._reset_state(True)
    arguments = transformers.TrainingArguments(
        tmp_path / "out", num_train_epochs=1, per_device_train_batch_size=1, **options
    )
    trainer = transformers.Trainer(transformers.LlamaForCausalLM(config), arguments, train_dataset=samples)
    result = recorded(tmp_path, trainer.train)
    assert (result.blamed, result.json["causes"][0]["id"]) == ([13], "empty-targets")


# An error of the device lasts as long as the process, so these run in processes of their own.
SETUP = """
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
x, y = torch.randn(160, 6), torch.rand(160, 1)
x[93] = 0
loader = DataLoader(TensorDataset(x, y), 8)

class Unit(nn.Module):
    def forward(self, x):
        return x / x.norm(dim=1, keepdim=True)  # origin

model = nn.Sequential(Unit(), nn.Linear(6, 1), nn.Sigmoid()).cuda()
optimizer = torch.optim.Adam(model.parameters(), capturable=True)

def step(inputs, targets):
    optimizer.zero_grad()
    loss = LOSS
    loss.backward()
    optimizer.step()
    return loss
"""
LOOP = """
for inputs, targets in loader:
    step(inputs.cuda(), targets.cuda())
torch.cuda.synchronize()
"""


def launched(folder, loss, ending=LOOP):
    done = launch(folder, SETUP.replace("LOSS", loss) + ending)
    assert "the recorder failed" not in done.stderr
    return done, Result(folder / "nanpost-record")


@pytest.mark.parametrize(
    "loss",
    [
        "nn.BCELoss()(model(inputs), targets)",
        "nn.functional.binary_cross_entropy(model(inputs), targets)",
        "(lambda p: p.gather(1, torch.multinomial(p, 1)).mean())(model(inputs).repeat(1, 2))",
        "(lambda p: p.gather(1, p.multinomial(2, True)).mean())(model(inputs).repeat(1, 2))",
    ],
)
def test_a_kernel_that_refuses_nan(tmp_path, loss):
    done, result = launched(tmp_path, loss)
    assert done.returncode == 1
    result.check("bad-data", [BAD], step=STEP, op="div")


def test_a_compiled_graph_may_hold_such_kernels(tmp_path):
    @torch.compile(mode="reduce-overhead", fullgraph=True)
    def loss(out, _):
        chances = out.sigmoid()
        return F.binary_cross_entropy(chances, torch.multinomial(chances, BATCH, True) / BATCH)

    result = recorded(tmp_path, fit, mlp().cuda(), on_gpu(loader(*table())), loss)
    assert (result.verdict, len(result.entries("step"))) == ("healthy", 20)


def test_another_error_of_the_device_is_no_failure_of_the_recorder(tmp_path):
    loss = "nn.functional.cross_entropy(model(inputs + 1), (inputs[:, 0] == 0).long())"
    done, result = launched(tmp_path, loss)
    assert done.returncode == 1
    assert "device-side assert" in done.stderr
    assert "The GPU reported an error" in " ".join(result.json["notes"])
    assert (result.verdict, result.origin) == ("crashed", None)


CAPTURE = """
static = [part.cuda() for part in next(iter(loader))]
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        step(*static)
torch.cuda.current_stream().wait_stream(side)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    loss = step(*static)
for batch in loader:
    for held, part in zip(static, batch):
        held.copy_(part)
    graph.replay()
print("reached the end")
"""


def test_a_step_inside_a_cuda_graph(tmp_path):
    done, result = launched(tmp_path, "(model(inputs) - targets).square().mean()", CAPTURE)
    assert (done.returncode, done.stdout) == (0, "reached the end\n")
    assert result.verdict != "healthy"
    assert "CUDA graph" in " ".join(result.json["notes"])


def test_a_model_inside_a_cuda_graph(tmp_path):
    graphed = "model = torch.cuda.make_graphed_callables(model, (torch.ones(8, 6).cuda(),))\n"
    done, result = launched(tmp_path, "(model(inputs) - targets).square().mean()", graphed + LOOP)
    assert done.returncode == 0
    result.check("bad-data", [BAD], step=STEP, module="0", op="div")


def test_a_graph_of_a_function_is_not_run_again(tmp_path):
    graphed = "squash = torch.cuda.make_graphed_callables(torch.tanh, (y[:8].cuda().requires_grad_(),))\n"
    done, result = launched(tmp_path, "(squash(model(inputs)) - targets).square().mean()", graphed + LOOP)
    assert (done.returncode, result.origin["step"], result.replays) == (0, STEP, {})
    assert "runs a CUDA graph" in " ".join(result.json["notes"])


@pytest.mark.parametrize("wrapper", ["nn.parallel.DistributedDataParallel", "nn.DataParallel"])
def test_a_wrapped_model(tmp_path, wrapper):
    join = f"""
store = torch.distributed.HashStore()
torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
model = {wrapper}(model, [0])
"""
    ending = join + LOOP + "torch.distributed.destroy_process_group()\n"
    _, result = launched(tmp_path, "(model(inputs) - targets).square().mean()", ending)
    result.check("bad-data", [BAD], step=STEP, module="0", op="div")
