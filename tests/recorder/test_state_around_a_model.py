"""A replay begins from the state that the step began from, and leaves the script's own state as it was."""

import math
import random
from collections import Counter

import numpy as np
import pytest
from recording import BAD, BATCH, F, Result, fit, loader, mlp, nn, recorded, table, torch

import nanpost

STEP = BAD // BATCH
GENERATORS = {
    "torch": (lambda: torch.Generator().manual_seed(1), lambda g: torch.rand((), generator=g).item()),
    "numpy": (lambda: np.random.default_rng(1), lambda g: g.random()),
    "old numpy": (lambda: np.random.RandomState(1), lambda g: g.rand()),
    "python": (lambda: random.Random(1), lambda g: g.random()),
}


class Noisy(nn.Module):
    def __init__(self, draw):
        super().__init__()
        self.draw, self.body = draw, mlp()

    def forward(self, x, generator):
        return self.body(x) / self.draw(generator)


@pytest.mark.parametrize(("make", "draw"), GENERATORS.values(), ids=GENERATORS)
def test_a_generator_that_is_passed_in_is_put_back(tmp_path, make, draw):
    def train():
        x, y = table()
        x[BAD] = math.nan
        model, generator = Noisy(lambda g: 1 + draw(g)), make()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for inputs, targets in loader(x, y):
            loss = F.mse_loss(model(inputs, generator), targets)
            if loss.isfinite():
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        return model.body[0].weight

    with nanpost.record(tmp_path):
        watched = train()
    assert Result(tmp_path).blamed == [BAD]
    assert torch.equal(watched, train())


def test_the_hardware_is_not_blamed_for_a_number_from_such_a_generator(tmp_path):
    generator, model = random.Random(4), Noisy(lambda g: min(g.randrange(30), 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    result = recorded(
        tmp_path, fit, lambda x: model(x, generator), loader(*table(1600)), F.l1_loss, optimizer
    )
    assert (result.verdict, result.replays) == ("diverged", {})
    assert "trace=" in result.json["next_step"]


def test_a_buffer_that_the_script_sets_between_steps(tmp_path):
    class Cooled(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("temperature", torch.ones(()))

        def forward(self, x):
            return (x / self.temperature).tanh() / self.temperature.sign()  # origin

    model = mlp(Cooled())

    def batches():
        for step, batch in enumerate(loader(*table())):
            model[1].temperature.fill_(max(1 - step / 10, 0))
            yield batch

    recorded(tmp_path, fit, model, batches()).check("loss-singularity", step=10, module="1", op="div")


def test_a_recurrent_state_that_the_model_keeps(tmp_path):
    class Stateful(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell, self.state = nn.LSTMCell(6, 6), None

        def forward(self, x):
            state = self.cell(x.abs().log(), self.state)  # origin
            self.state = tuple(part.detach() for part in state)
            return state[0]

    x, y = table()
    x[BAD, 2] = x[BAD, 3] = 0
    result = recorded(tmp_path, fit, nn.Sequential(Stateful(), mlp()), loader(x, y))
    result.check("bad-data", [BAD], step=STEP, op="log")
    assert result.replays["another-batch"]


def test_a_loss_on_features_that_a_hook_collects(tmp_path):
    x, y = table()
    x[BAD] = 0
    model, features = nn.Sequential(nn.Linear(6, 6, bias=False), mlp()), []
    model[0].register_forward_hook(lambda _, __, out: features.append(out))

    def train():
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for inputs, _ in loader(x, y):
            model(inputs)
            (feature,) = features
            features.clear()
            loss = (feature / feature.norm(dim=1, keepdim=True)).mean()  # origin
            loss.backward()
            optimizer.step()

    recorded(tmp_path, train).check("bad-data", [BAD], step=STEP, op="div")


def test_the_features_of_one_observation_are_no_samples(tmp_path):
    x, _ = table(20)
    x[12, 2] = math.nan
    observations = ([torch.tensor(row.tolist()), torch.zeros(())] for row in x)
    result = recorded(tmp_path, fit, nn.Linear(6, 1), observations, lambda out, _: out.square().sum())
    result.check("bad-data", step=12, phase="input")


def test_a_target_that_overflows_is_not_laid_on_adam(tmp_path):
    x, y = table(480)
    y[400] = 90
    model = mlp().half()
    optimizer = torch.optim.Adam(model.parameters(), 1e-5, fused=True)

    def loss(out, y):
        return F.mse_loss(out.float(), y.exp().float())  # origin

    recorded(tmp_path, fit, model, loader(x.half(), y.half()), loss, optimizer).check("bad-data", [400])


def test_the_same_command_is_not_advised_for_a_nan_that_the_record_does_not_show(tmp_path):
    with nanpost.record(tmp_path):
        fit(mlp(), loader(*table()))
    (tmp_path / "console.log").write_text("RuntimeError: probability tensor contains either `inf`, `nan`\n")
    assert "without gradients" in nanpost.analyze(tmp_path).next_step


def test_a_hook_that_is_removed_before_the_loss_is_computed(tmp_path):
    x, y = table()
    x[BAD] = 0
    model = nn.Sequential(nn.Linear(6, 6, bias=False), mlp())

    def features(inputs):
        kept = []
        with model[0].register_forward_hook(lambda _, __, out: kept.append(out)):
            model(inputs)
        return kept[0]

    def loss(feature, _):
        return (feature / feature.norm(dim=1, keepdim=True)).mean()  # origin

    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    recorded(tmp_path, fit, features, loader(x, y), loss, optimizer).check("bad-data", [BAD], op="div")


def test_a_buffer_that_the_script_spoils_between_steps_is_reported(tmp_path):
    model = mlp()
    model.register_buffer("average", torch.zeros(3))

    def batches():
        for step, batch in enumerate(loader(*table())):
            model.average.add_(math.nan if step == 5 else 1)
            yield batch

    result = recorded(tmp_path, fit, model, batches())
    assert result.origin["step"] == 5
    assert (result.origin["phase"], result.diagnosis.shown_cause) == ("forward", None)


def test_a_generator_that_the_model_is_not_given_is_not_set_back(tmp_path):
    """Another thread may be drawing batches from it."""
    shared, draws = random.Random(1), Counter()
    model = mlp()
    model[0].register_forward_pre_hook(lambda *_: draws.update([shared.random()]))
    x, y = table()
    x[BAD] = math.nan
    recorded(tmp_path, fit, model, loader(x, y))
    assert set(draws.values()) == {1}
