"""Faults of the weights, the precision or the optimizer. The first row to fail is innocent."""

import math

import pytest
from recording import F, fit, loader, mlp, nn, recorded, table, torch


class Whole(nn.Module):
    """Puts all of a model's operations on one line."""

    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, x):
        return self.layers(x)  # origin


def squared_error(out, y):
    return (out - y).square().mean()  # origin


@pytest.mark.parametrize("lr", [0.45, 1.0, 30.0, 1e4])
@pytest.mark.parametrize("depth", [0, 3])
def test_exploding_weights(tmp_path, lr, depth):
    model = Whole(mlp(*(nn.Linear(16, 16) for _ in range(depth))))
    optimizer = torch.optim.SGD(model.parameters(), lr=lr, momentum=0.9)
    result = recorded(tmp_path, fit, model, loader(*table()), squared_error, optimizer, 4)
    result.check("lr-too-high")


def test_growth_is_traced_to_the_module_where_it_began(tmp_path):
    model = Whole(*(nn.Linear(6, 6) for _ in range(4)), nn.Linear(6, 1), nn.Flatten(0))

    def batches():
        for step, batch in enumerate(loader(*table(800))):
            model.layers[2].weight.data *= 3 if step > 40 else 1
            yield batch

    result = recorded(
        tmp_path, fit, model, batches(), squared_error, torch.optim.SGD(model.parameters(), lr=0)
    )
    assert result.origin["growth"]["module"] == "layers.2"
    assert 41 <= result.origin["growth"]["step"] <= 43


def in_half(model):
    def forward(x):
        with torch.autocast("cpu", dtype=torch.float16):
            return model(x).float()

    return forward


@pytest.mark.parametrize("batch", [1, 16])
def test_slow_growth_in_float16(tmp_path, batch):
    x, y = table(batch * 300)
    model = Whole(nn.Linear(6, 16), nn.LayerNorm(16), nn.Linear(16, 1), nn.Flatten(0))
    optimizer = torch.optim.SGD([{"params": model.layers[0].parameters(), "weight_decay": -10}], lr=0.002)
    result = recorded(tmp_path, fit, in_half(model), loader(x * 1000, y, batch=batch), F.mse_loss, optimizer)
    result.check("mixed-precision", module="layers.0", phase="forward")
    assert result.replays["float32"]


def test_an_outlier_in_float16_is_still_the_samples_fault(tmp_path):
    x, y = table()
    x[50] = 1e5
    model = Whole(nn.Linear(6, 16), nn.LayerNorm(16), nn.Linear(16, 1), nn.Flatten(0))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    recorded(tmp_path, fit, in_half(model), loader(x, y), F.mse_loss, optimizer).check("bad-data", [50])


def scaled_training(model, x, y, fused=False):
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=fused)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)
    for inputs, targets in loader(x, y):
        scaler.scale(F.mse_loss(in_half(model)(inputs), targets)).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()


@pytest.mark.parametrize("fused", [False, True])
def test_a_loss_scalers_skipped_steps_are_counted_and_harmless(tmp_path, fused):
    result = recorded(tmp_path, scaled_training, mlp(), *table(), fused)
    steps = result.entries("step")
    assert (result.verdict, result.origin, len(steps)) == ("healthy", None, 20)
    assert (steps[0]["skipped"], steps[0]["loss_scale"]) == (True, pytest.approx(2**24))
    assert "skipped" not in steps[-1]
    assert steps[-1]["loss"] < 10
    assert steps[-1]["grad_norm"] < 100


def test_a_loss_scaler_that_skips_for_good(tmp_path):
    x, y = table(480)
    x[80:] *= 1e6
    result = recorded(tmp_path, scaled_training, Whole(mlp()), x, y)
    result.check("mixed-precision", step=10)


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.RMSprop, torch.optim.Adagrad])
def test_an_eps_that_is_zero_in_float16(tmp_path, kind):
    def train():
        model = mlp().half()
        model[0].bias.data[0] = -100  # a dead unit has no gradient
        optimizer = kind(model.parameters(), lr=1e-3)
        for x, y in loader(*table()):
            F.mse_loss(model(x.half()).float(), y).backward()
            optimizer.step()  # origin

    result = recorded(tmp_path, train)
    result.check("optimizer-setup", step=0, phase="update", module=None)
    assert result.replays == {"none": False, "float32": True}


def test_a_fused_adam_whose_second_moment_is_zero_in_float16(tmp_path):
    """It computes in float32, where eps is not 0. So the update is finite, but far too large."""
    x, y = table(1600)
    model = Whole(mlp(*(nn.Linear(16, 16) for _ in range(6)))).half()
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    result = recorded(tmp_path, fit, model, loader(x.half(), y.half()), squared_error, optimizer)
    result.check("optimizer-setup")
    assert "fell to 0" in result.diagnosis.causes[0].evidence[0].text


@pytest.mark.parametrize("garbage", [math.nan, 3e38])
def test_a_weight_that_was_never_initialised(tmp_path, garbage):
    model = Whole(nn.Linear(6, 6), nn.Linear(6, 6), mlp())
    model.layers[1].weight.data.fill_(garbage)
    recorded(tmp_path, fit, model, loader(*table())).check("bad-init", step=0, module="layers.1")


def test_weights_that_are_infinite_by_design(tmp_path):
    class Gate(nn.Module):
        def __init__(self):
            super().__init__()
            self.logits = nn.Parameter(torch.tensor([0.0] * 15 + [-math.inf]))

        def forward(self, x):
            return x * self.logits.softmax(0)

    assert recorded(tmp_path, fit, mlp(Gate()), loader(*table())).verdict == "healthy"


class Rounder(nn.Module):
    def __init__(self, use):
        super().__init__()
        self.step, self.use = nn.Parameter(torch.tensor(0.25)), use

    def forward(self, x):
        step = self.use(self.step).detach() + 0 * self.step
        scaled = x / step  # origin
        return (scaled + (scaled.round() - scaled).detach()) * step


def root(step):
    return step.sqrt()  # origin


@pytest.mark.parametrize("use", [root, torch.relu], ids=["negative", "zero"])
def test_a_quantizers_scale_decays(tmp_path, use):
    model = mlp(Rounder(use))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02, weight_decay=0.1)
    recorded(tmp_path, fit, model, loader(*table()), F.mse_loss, optimizer).check("quantization", module="1")


def test_a_result_that_does_not_repeat_points_to_the_hardware(tmp_path):
    calls = iter(range(10_000))

    class Flaky(nn.Module):
        def forward(self, x):
            return x * math.nan if next(calls) == 12 else x

    result = recorded(tmp_path, fit, mlp(Flaky()), loader(*table()))
    assert (result.origin["step"], result.origin["module"], result.replays) == (12, "1", {"none": True})
    assert [result.json["causes"][0][key] for key in ("id", "confidence")] == ["environment", "medium"]


def test_trace_finds_the_line_where_a_replay_cannot(tmp_path):
    calls = iter(range(10_000))

    class Flaky(nn.Module):
        def forward(self, x):
            masked = torch.zeros(2).log()
            return x / (next(calls) != 12) + masked.exp().sum()  # origin

    result = recorded(tmp_path, fit, mlp(Flaky()), loader(*table()), trace=12)
    assert (result.origin["op"], result.origin["module"]) == ("div", "1")
    assert result.entries("origin")[0]["source"]["text"].endswith("# origin")


def test_a_faulty_attention_kernel(tmp_path):
    class Attention(nn.Module):
        def forward(self, x):
            rows = x.view(-1, 1, 2, 8)
            out = F.scaled_dot_product_attention(rows, rows, rows).view(-1, 16)
            return out * (math.nan if torch.backends.cuda.flash_sdp_enabled() else 1)  # origin

    recorded(tmp_path, fit, mlp(Attention()), loader(*table())).check("environment", step=0)


def attended(x):
    rows = x.view(-1, 1, 2, 8)
    return F.scaled_dot_product_attention(rows, rows, rows).view(-1, 16)


def test_a_kernel_is_not_blamed_because_another_draws_other_random_numbers(tmp_path):
    class Noisy(nn.Module):
        def forward(self, x):
            torch.rand(1 if torch.backends.cuda.flash_sdp_enabled() else 2)
            return attended(x) + (torch.rand(()) - 0.05).log()  # origin

    result = recorded(tmp_path, fit, mlp(Noisy()), loader(*table(1600)))
    result.check("loss-singularity", op="log")
    assert "plain-attention" not in result.replays


def test_a_kernel_is_not_blamed_for_rounding_onto_a_pole(tmp_path):
    class Angle(nn.Module):
        def forward(self, x):
            cosine = torch.tensor(1 + 1e-7 if torch.backends.cuda.flash_sdp_enabled() else 1.0)
            return attended(x) + cosine.acos()  # origin

    result = recorded(tmp_path, fit, mlp(Angle()), loader(*table()))
    result.check("loss-singularity", op="acos")
    assert result.replays["plain-attention"]
