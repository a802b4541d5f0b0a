"""The recorder changes nothing, works with the usual ways of training, and never ends a run."""

import copy
import gc
import math
import random
import weakref

import numpy as np
import pytest
from recording import BAD, BATCH, F, Result, Root, fit, loader, mlp, nn, recorded, table, torch, zero_row
from torch.utils.checkpoint import checkpoint

import nanpost
from nanpost.recorder.probe import journal, window


class Restless(nn.Module):
    """It uses every random generator, and changes a buffer, an attribute and a weight as it runs."""

    def __init__(self):
        super().__init__()
        self.body, self.lstm = mlp(nn.BatchNorm1d(16), nn.Dropout(0.3)), nn.LSTM(6, 6)
        self.slow = nn.Parameter(torch.ones(()), requires_grad=False)
        self.calls, self.seen, self.generator = 0, [], torch.Generator().manual_seed(1)

    def forward(self, x):
        self.calls += 1
        self.seen.append(len(x))
        self.slow.mul_(0.99)
        noise = random.random() + np.random.rand() + torch.rand((), generator=self.generator)
        return self.body(self.lstm(x)[0]) * self.slow + 0.01 * noise


def restless_training(bad_target):
    x, y = table()
    random.seed(0)
    np.random.seed(0)
    y[BAD] = bad_target
    model = Restless()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 3)
    for number, (inputs, targets) in enumerate(loader(x, y, shuffle=True)):
        inputs.mul_(2)
        loss = F.mse_loss(model(inputs + torch.randn_like(inputs)), targets.log())
        if loss.isfinite():
            loss.backward()
        if number % 2:
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    return model.state_dict(), (
        model.calls,
        model.seen,
        random.random(),
        np.random.rand(),
        torch.rand(1).item(),
    )


@pytest.mark.parametrize("bad_target", [1, 0], ids=["healthy", "replayed"])
@pytest.mark.parametrize("trace", [None, 4])
def test_weights_and_all_other_state_are_bit_for_bit_the_same(tmp_path, bad_target, trace):
    plain, plain_rest = restless_training(bad_target)
    with nanpost.record(tmp_path, trace=trace):
        watched, watched_rest = restless_training(bad_target)
    assert watched_rest == plain_rest
    assert all(torch.equal(plain[key], watched[key]) for key in plain)
    assert bad_target or Result(tmp_path).blamed == [BAD]


def test_a_failing_last_update_is_found_at_the_end(tmp_path):
    def train():
        model = mlp()
        fit(model, list(loader(*table()))[:1], optimizer=torch.optim.SGD(model.parameters(), lr=math.inf))

    result = recorded(tmp_path, train)
    assert (result.verdict, result.origin["step"], result.origin["phase"]) == ("diverged", 0, "update")


def test_a_run_that_goes_back_to_a_checkpoint_has_recovered(tmp_path):
    x, y = table()
    x[BAD] = math.nan
    model = mlp()
    saved = copy.deepcopy(model.state_dict())

    def batches():
        for step, batch in enumerate(loader(x, y)):
            if step == BAD // BATCH + 2:
                model.load_state_dict(saved)
            yield batch

    result = recorded(tmp_path, fit, model, batches())
    assert (result.verdict, result.blamed, result.origin["lasting"]) == ("unstable", [BAD], False)


def test_torch_is_left_as_it_was(tmp_path):
    def hooked():
        return (
            nn.Module.__call__,
            torch.autograd.backward,
            torch.compile,
            torch._C._len_torch_function_stack(),
            torch._C._dispatch_has_kernel_for_dispatch_key("aten::multinomial", "BackendSelect"),
        )

    before = hooked()
    recorded(tmp_path, fit, mlp(), loader(*table()))
    assert hooked() == before


def drawn_loss(chances):
    drawn = torch.multinomial(chances, 3, True) + chances.multinomial(3)
    return F.binary_cross_entropy(chances, drawn / 4, chances.detach(), reduction="sum")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "prepare",
    [lambda f: f, torch.jit.script, lambda f: torch.compile(f, backend="aot_eager", fullgraph=True)],
    ids=["plain", "scripted", "compiled"],
)
def test_the_kernels_that_are_checked_for_nan_compute_the_same(tmp_path, prepare):
    def train():
        torch.compiler.reset()
        data, loss = table(), prepare(drawn_loss)
        model = nn.Sequential(nn.Linear(6, 3), nn.Sigmoid())
        fit(model, loader(*data), lambda out, _: loss(out))
        return model[0].weight, torch.ones(99).multinomial(9, generator=torch.Generator().manual_seed(1))

    with nanpost.record(tmp_path):
        watched = train()
    assert Result(tmp_path).origin is None
    assert all(map(torch.equal, watched, train()))


def test_each_step_has_its_values(tmp_path):
    model = mlp()

    def two_terms(out, y):
        error = F.mse_loss(out, y)
        size = out.abs().mean()
        return error + 0.1 * size

    x, y = table()
    out = model(x[:BATCH])
    gradients = torch.autograd.grad(two_terms(out, y[:BATCH]), model.parameters())
    expected = {
        "loss": two_terms(out, y[:BATCH]).item(),
        "grad_norm": torch.nn.utils.get_total_norm(gradients).item(),
        "weight_norm": torch.nn.utils.get_total_norm(model.parameters()).item(),
        "lr": 0.01,
    }
    result = recorded(tmp_path, fit, model, loader(x, y), two_terms)
    first = result.entries("step")[0]
    assert {key: first[key] for key in expected} == pytest.approx(expected, rel=1e-5)
    assert first["terms"] == pytest.approx(
        {"error": F.mse_loss(out, y[:BATCH]).item(), "size": out.abs().mean().item()}
    )
    assert first["samples"] == list(range(BATCH))
    peaks = dict(zip(result.entries("modules")[0]["names"], first["peaks"], strict=True))
    assert peaks["2"] == pytest.approx(out.abs().max().item(), rel=0.01)


def test_a_healthy_step_reads_from_the_device_once(tmp_path):
    """These are the calls that wait for a GPU."""
    reads = []
    with pytest.MonkeyPatch.context() as patch:
        for name in ("item", "tolist", "__bool__", "__float__", "__int__", "cpu", "numpy", "nonzero"):
            original = getattr(torch.Tensor, name)
            patch.setattr(torch.Tensor, name, lambda *a, f=original: reads.append(f) or f(*a))
        batches = list(loader(*table()))
        model = mlp(nn.BatchNorm1d(16))
        reads.clear()
        recorded(tmp_path, fit, model, batches)
    assert len(reads) == len(batches) + 1  # and once at the end


def test_activations_and_old_batches_are_not_kept(tmp_path):
    model, seen = mlp(), []
    model[0].register_forward_hook(
        lambda _, inputs, out: seen.append((weakref.ref(inputs[0]), weakref.ref(out)))
    )
    with nanpost.record(tmp_path):
        fit(model, loader(*table()))
        with torch.no_grad():
            for x, _ in loader(*table(4000)):
                model(x)
        gc.collect()
        assert sum(batch() is not None for batch, _ in seen) <= 6
        assert not any(out() is not None for _, out in seen)


def test_a_model_that_the_script_has_dropped_is_freed(tmp_path):
    with nanpost.record(tmp_path):
        model = mlp()
        fit(model, loader(*table()))
        weight = weakref.ref(model[0].weight)
        del model
        gc.collect()
        assert weight() is None


def test_the_file_stays_small_over_many_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "GROWTH_BYTES", 2**16)
    monkeypatch.setattr(journal, "MOST_OLD_STEPS", 200)
    writer = journal.Journal(str(tmp_path), 0, {})
    for step in range(60_000):
        writer.step(
            {"step": step, "loss": 99.0 if step == 12_345 else 1.0, "samples": [step], "peaks": [1.0]}
        )
    writer.close()
    rows = Result(tmp_path).entries("step")
    assert (tmp_path / "rank0.nanpost.jsonl").stat().st_size < 2**17
    assert [row["step"] for row in rows if row["loss"] > 1] == [12_345]
    assert [row["samples"] for row in rows[-200:]] == [[step] for step in range(59_800, 60_000)]


def test_a_bug_turns_the_recorder_off_with_one_warning(tmp_path, monkeypatch, capsys):
    def train():
        torch.manual_seed(0)
        model = mlp()
        fit(model, loader(*table()))
        return model[0].weight

    calls = iter(range(30))
    monkeypatch.setattr(
        window, "extremes", lambda tensor, real=window.extremes: (real(tensor), next(calls))[0]
    )
    with nanpost.record(tmp_path):
        weight = train()
    assert torch.equal(weight, train())
    assert capsys.readouterr().err.count("the recorder failed and is off") == 1
    assert "The recorder failed" in " ".join(nanpost.analyze(tmp_path).notes)


def test_stop_raises_in_a_notebook_and_prints_the_finding(tmp_path, capsys):
    x, y = table()
    x[BAD] = math.nan
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    torch.optim.lr_scheduler.StepLR(optimizer, 3)  # made before the block, as in an earlier cell
    with pytest.raises(nanpost.NanpostError, match="stopped"), nanpost.record(tmp_path, stop=True):
        fit(model, loader(x, y), optimizer=optimizer)
    assert len(Result(tmp_path).entries("step")) == BAD // BATCH + 1
    assert f"index {BAD}, row" in capsys.readouterr().err


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("inside", [False, True])
def test_activation_checkpointing(tmp_path, reentrant, inside):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.root, self.head = Root(), mlp()

        def forward(self, x):
            return self.head(checkpoint(self.root, x.requires_grad_(), use_reentrant=reentrant))

    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    result = recorded(tmp_path, fit, model if inside else model.forward, zero_row(), F.mse_loss, optimizer)
    result.check("bad-data", [BAD], phase="backward", module="root", op="sqrt")


@pytest.mark.parametrize("accumulated", [3, 12])
def test_gradient_accumulation(tmp_path, accumulated):
    def train():
        model = nn.Sequential(Root(), mlp())
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for number, (x, y) in enumerate(zero_row(), 1):
            (F.mse_loss(model(x), y) / accumulated).backward()
            if number % accumulated == 0:
                optimizer.step()
                optimizer.zero_grad()

    result = recorded(tmp_path, train)
    result.check("bad-data", [BAD], step=BAD // BATCH // accumulated)
    assert result.entries("step")[0]["samples"] == list(range(BATCH * accumulated))


def test_two_optimizers(tmp_path):
    def train():
        generator, critic = nn.Sequential(Root()), mlp()
        optimizers = [torch.optim.Adam(model.parameters()) for model in (critic, generator)]
        for x, _ in zero_row():
            fake = generator(x)
            for optimizer, inputs, sign in zip(optimizers, (fake.detach(), fake), (1, -1), strict=True):
                optimizer.zero_grad()
                F.softplus(sign * critic(inputs)).mean().backward()
                optimizer.step()

    recorded(tmp_path, train).check("bad-data", [BAD], step=2 * (BAD // BATCH) + 1, module="0")


def test_a_closure_that_is_called_many_times(tmp_path):
    def train():
        model = nn.Sequential(Root(), mlp())
        optimizer = torch.optim.LBFGS(model.parameters(), lr=0.01, max_iter=3)
        for x, y in zero_row():

            def closure(x=x, y=y):
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), y)
                loss.backward()
                return loss

            optimizer.step(closure)

    recorded(tmp_path, train).check("bad-data", [BAD], step=BAD // BATCH)


def test_a_loop_without_an_optimizer(tmp_path):
    def train():
        model = nn.Sequential(Root(), mlp())
        for x, y in zero_row():
            model.zero_grad()
            F.mse_loss(model(x), y).backward()
            with torch.no_grad():
                for weight in model.parameters():
                    weight -= 0.01 * weight.grad

    recorded(tmp_path, train).check("bad-data", [BAD], step=BAD // BATCH)


def test_a_function_that_was_compiled_in_an_earlier_cell(tmp_path):
    torch.compiler.reset()
    x, y = table()
    y[BAD] = math.nan
    model = mlp()
    run = torch.compile(lambda inputs: model(inputs.tanh()), backend="aot_eager", fullgraph=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    result = recorded(tmp_path, fit, run, loader(x, y), F.mse_loss, optimizer)
    assert (result.origin["step"], result.blamed) == (BAD // BATCH, [BAD])


@pytest.mark.parametrize("how", ["module", "function", "in place", "part"])
def test_torch_compile_is_not_disturbed_and_says_what_it_hides(tmp_path, how):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    def train():
        torch.compiler.reset()
        model = run = nn.Sequential(Root(), mlp())
        if how == "in place":
            model.compile(backend=backend, fullgraph=True)
        elif how == "part":
            model[0] = torch.compile(model[0], backend=backend, fullgraph=True)
        else:
            run = torch.compile(
                model if how == "module" else lambda x: model(x), backend=backend, fullgraph=True
            )
        fit(run, zero_row(), optimizer=torch.optim.SGD(model.parameters(), lr=0.01))

    result = recorded(tmp_path, train)
    result.check("bad-data", [BAD], module="0", op="sqrt")
    assert len(graphs) == 1
    assert "compiled code" in " ".join(result.json["notes"])
