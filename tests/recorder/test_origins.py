"""Each kind of fault is traced to its step, line and sample, and no innocent sample is blamed."""

import math
import warnings

import numpy as np
import pytest
from recording import BAD, BATCH, SAMPLES, DataLoader, F, fit, loader, mlp, nn, ratio, recorded, table, torch

STEP = BAD // BATCH


@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_non_finite_input_or_target(tmp_path, column, value):
    data = table()
    data[column][BAD] = value
    result = recorded(tmp_path, fit, mlp(), loader(*data))
    result.check("bad-data", [BAD], step=STEP, phase="input", module=None)
    assert result.replays == {"none": False, "without-samples": True, "another-batch": True, "float32": False}
    saved = torch.load(result.folder / result.origin["batch"])
    assert BAD in saved["indices"]
    assert not saved["batch"][column].isfinite().all()


def log_of_target(out, y):
    return F.l1_loss(out, y.log())  # origin


def angle(out, y):
    target = torch.acos(1 / (y + 0.5))  # origin
    return F.mse_loss(out, target)


def inverse_root(out, y):
    weight = y.rsqrt()  # origin
    total = torch.zeros(())
    total += (weight * out**2).mean()
    return total


@pytest.mark.parametrize(
    ("loss", "op"), [(log_of_target, "log"), (ratio, "div"), (angle, "acos"), (inverse_root, "rsqrt")]
)
def test_a_pole_in_a_loss_outside_any_module(tmp_path, loss, op):
    x, y = table()
    y[BAD] = 0

    def train():
        model = mlp()
        optimizer = torch.optim.Adam(model.parameters())
        for inputs, targets in loader(x, y):
            value = loss(model(inputs), targets)
            if not math.isfinite(value.item()):
                return
            value.backward()
            optimizer.step()

    recorded(tmp_path, train).check("bad-data", [BAD], step=STEP, phase="loss", op=op, module=None)


def distance(out, y):
    return ((out * y) ** 2).sqrt().mean()  # origin


def guarded_too_late(out, y):
    logs = (out.abs() * y).log()  # origin
    return torch.where(y > 0, logs, 0).square().mean()


def half_power(out, y):
    return (out.square() * y).pow(0.5).mean()  # origin


@pytest.mark.parametrize(("loss", "op"), [(distance, "sqrt"), (guarded_too_late, "log"), (half_power, "pow")])
def test_a_nan_in_the_backward_pass_only(tmp_path, loss, op):
    x, y = table()
    y[BAD] = 0
    result = recorded(tmp_path, fit, mlp(), loader(x, y), loss)
    result.check("bad-data", [BAD], step=STEP, phase="backward", op=op)


class Pooling(nn.Module):
    def __init__(self, masking):
        super().__init__()
        self.masking, self.score, self.drop = masking, nn.Linear(1, 1), nn.Dropout(0.2)

    def forward(self, x):
        scores = self.masking(self.score(x[..., None])[..., 0], x != 0)
        weights = scores.softmax(-1)  # origin
        return self.drop(weights) * x


MASKINGS = {
    "fill": lambda scores, keep: scores.masked_fill(~keep, -math.inf),
    "log": lambda scores, keep: scores + keep.float().log(),
    "where": lambda scores, keep: torch.where(keep, scores, torch.tensor(-math.inf)),
}


@pytest.mark.parametrize("masking", MASKINGS.values(), ids=MASKINGS)
def test_a_mask_is_harmless_until_it_hides_a_whole_row(tmp_path, masking):
    x, y = table()
    x[::2, 4:] = 0
    assert recorded(tmp_path, fit, nn.Sequential(Pooling(masking), mlp()), loader(x, y)).verdict == "healthy"
    x[BAD] = 0
    result = recorded(tmp_path, fit, nn.Sequential(Pooling(masking), mlp()), loader(x, y))
    result.check("bad-data", [BAD], step=STEP, phase="forward", module="0", op="softmax")


def test_masked_nan_labels_are_harmless_beside_a_real_fault(tmp_path):
    x, y = table()
    y[::3] = math.nan

    def masked(out, y):
        known = ~y.isnan()
        return F.mse_loss(out[known], y[known])

    assert recorded(tmp_path, fit, mlp(), loader(x, y), masked).verdict == "healthy"
    x[BAD + 1, 2] = math.nan
    recorded(tmp_path, fit, mlp(), loader(x, y), masked).check("bad-data", [BAD + 1], phase="input")


class Rate(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(6, 16), nn.Linear(16, 1)

    def forward(self, x):
        rate = self.first(x).exp()  # origin
        self.penalty = rate.mean() * 1e-3
        return self.second(rate)[:, 0]


@pytest.mark.parametrize("factor", [300, 1e5])
def test_an_outlier_overflows_between_two_modules(tmp_path, factor):
    x, y = table()
    x[BAD] *= factor
    model = nn.Sequential(Rate())
    result = recorded(tmp_path, fit, model, loader(x, y), lambda out, y: F.l1_loss(out, y) + model[0].penalty)
    result.check("bad-data", [BAD], step=STEP, module="0", op="exp")


def mean_of_selected(out, labels):
    return (out[labels >= 0] ** 2).mean()  # origin


def ignored_labels(out, labels):
    return F.cross_entropy(torch.stack([out, -out], 1), labels)  # origin


def divided_by_count(out, labels):
    return (out**2 * (labels >= 0)).sum() / (labels >= 0).sum().item()  # origin


def weighted_by_share(out, labels):
    share = (labels >= 0) / (labels >= 0).sum(0, keepdim=True)  # origin
    return (out**2 * share).sum()


@pytest.mark.parametrize("loss", [mean_of_selected, ignored_labels, divided_by_count, weighted_by_share])
@pytest.mark.parametrize("batch", [1, 2])
def test_a_batch_without_targets(tmp_path, loss, batch):
    x, _ = table(40)
    labels = torch.ones(40, dtype=torch.long)
    labels[[3, 30, 31][batch == 1 :]] = -100

    def train():
        model = mlp()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for inputs, targets in loader(x, labels, batch=batch):
            value = loss(model(inputs), targets)
            if value.isnan():
                return
            value.backward()
            optimizer.step()

    recorded(tmp_path, train).check("empty-targets", [30, 31][:batch], step=30 // batch, phase="loss")


def test_two_samples_that_fail_only_together(tmp_path):
    x, y = table()
    x[BAD] = x[BAD - 2]

    def spread(out, _):
        gaps = (out[:, None] - out) ** 2 + torch.eye(len(out))
        return -gaps.sqrt().mean()  # origin

    result = recorded(tmp_path, fit, mlp(), loader(x, y), spread)
    result.check("bad-data", [BAD - 2, BAD], phase="backward")


def test_a_skipped_step_still_spoils_batch_norm(tmp_path):
    x, y = table()
    x[BAD, 0] = math.inf

    def train():
        model = mlp(nn.BatchNorm1d(16))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for inputs, targets in loader(x, y):
            loss = F.mse_loss(model(inputs), targets)
            loss.backward()
            if torch.nn.utils.clip_grad_norm_(model.parameters(), 1).isfinite():
                optimizer.step()
            optimizer.zero_grad()

    result = recorded(tmp_path, train)
    result.check("bad-data", [BAD], step=STEP, phase="input")
    assert "1.running_mean" in " ".join(result.json["causes"][0]["fixes"])


def test_a_buffer_overflows_while_the_loss_stays_finite(tmp_path):
    class Tracker(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("energy", torch.ones(6))

        def forward(self, x):
            self.energy.lerp_(x.pow(4).mean(0), 0.1)  # origin
            return x.tanh()

    x, y = table()
    x[BAD] = 1e12
    result = recorded(tmp_path, fit, nn.Sequential(Tracker(), mlp()), loader(x, y))
    result.check("bad-data", [BAD], step=STEP, phase="forward", module="0")


def test_a_nan_that_the_script_skips_is_not_a_divergence(tmp_path):
    x, y = table()
    y[BAD] = math.nan

    def train():
        model = mlp()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for inputs, targets in loader(x, y):
            loss = F.mse_loss(model(inputs), targets)
            if not np.isnan(loss.detach().numpy()):
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

    result = recorded(tmp_path, train, stop=True)
    assert (result.verdict, result.blamed, result.origin["lasting"]) == ("unstable", [BAD], False)


def by_index(x, y):
    for rows in torch.arange(SAMPLES).flip(0).split(BATCH):
        yield x[rows], y[rows]


def by_slice(x, y):
    for start in range(0, SAMPLES, BATCH):
        yield x[start : start + BATCH], y[start : start + BATCH]


def by_permutation(x, y):
    order = torch.randperm(SAMPLES)
    for start in range(0, SAMPLES, BATCH):
        yield x[order[start : start + BATCH]], y[order[start : start + BATCH]]


def shuffled_copy(x, y):
    order = torch.randperm(SAMPLES)
    yield from by_slice(x[order], y[order])


def by_chunks(x, y):
    yield from zip(x.split(BATCH), y.split(BATCH), strict=True)


def by_numpy(x, y):
    arrays = {"x": x.numpy(), "y": y.numpy()}
    for rows in np.random.default_rng(0).permutation(SAMPLES).reshape(-1, BATCH):
        yield torch.as_tensor(arrays["x"][rows]), torch.tensor(arrays["y"][rows])


def by_numpy_index(x, y):
    for rows in np.random.default_rng(0).permutation(SAMPLES).reshape(-1, BATCH):
        yield x[rows], y[rows]


def by_stacking(x, y):
    for rows in torch.randperm(SAMPLES).split(BATCH):
        yield torch.stack([x[row] for row in rows]), torch.stack([y[row] for row in rows])


def from_a_list(x, y):
    memory = list(zip(x.numpy(), y.tolist(), strict=True))
    for rows in np.random.default_rng(0).permutation(SAMPLES).reshape(-1, BATCH):
        inputs, targets = zip(*(memory[row] for row in rows), strict=True)
        yield torch.tensor(np.stack(inputs)), torch.tensor(targets)


def from_a_stream(x, y):
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return zip(x, y, strict=True)

    return DataLoader(Stream(), BATCH)


def from_a_split(x, y):
    parts = torch.utils.data.random_split(torch.utils.data.TensorDataset(x, y), [0.5, 0.5])
    return DataLoader(next(part for part in parts if BAD in part.indices), BATCH)


@pytest.mark.parametrize(
    "batches",
    [
        *(by_index, by_slice, by_permutation, shuffled_copy, by_chunks, by_numpy, by_numpy_index),
        *(by_stacking, from_a_list, from_a_stream, from_a_split),
    ],
)
@pytest.mark.parametrize("value", [0, math.nan])
def test_other_ways_to_make_batches(tmp_path, batches, value):
    x, y = table()
    y[BAD] = value
    result = recorded(tmp_path, fit, mlp(), batches(x, y), ratio)
    result.check("bad-data", [BAD], phase="loss" if value == 0 else "input")


@pytest.mark.parametrize("batch", [2, 3, 8])
def test_samples_in_lists_with_their_own_shapes(tmp_path, batch):
    x, y = table(48)
    y[29] = 0
    samples = [(x[i].expand(3, 6).clone(), {"sizes": y[i].repeat(i % 3 + 1)}) for i in range(48)]

    class Detector(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = mlp()

        def forward(self, images, targets):
            outs = self.head(torch.stack(images).mean(1))
            wanted = [target["sizes"].log() for target in targets]  # origin
            return {
                "size": sum((out - w).square().sum() for out, w in zip(outs, wanted, strict=True)),
                "l2": outs.square().mean(),
            }

    def train():
        model = Detector()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
        for images, targets in DataLoader(samples, batch, collate_fn=lambda b: tuple(zip(*b, strict=True))):
            targets = [{key: value.double().float() for key, value in target.items()} for target in targets]
            sum(model(list(images), targets).values()).backward()
            optimizer.step()

    result = recorded(tmp_path, train)
    result.check("bad-data", [29], step=29 // batch, op="log")
    assert set(result.entries("step")[0]["terms"]) == {"size", "l2"}


def test_an_image_folder_sample_is_named_by_its_path(tmp_path):
    torchvision = pytest.importorskip("torchvision")
    for number in range(24):
        pixels = torch.rand(3, 4, 4) if number != 17 else torch.zeros(3, 4, 4)
        (tmp_path / "data" / "ab"[number // 12]).mkdir(parents=True, exist_ok=True)
        torchvision.utils.save_image(pixels, tmp_path / "data" / "ab"[number // 12] / f"{number}.png")
    steps = [torchvision.transforms.ToTensor(), lambda image: image / image.max()]
    images = torchvision.datasets.ImageFolder(tmp_path / "data", torchvision.transforms.Compose(steps))
    model = nn.Sequential(nn.Flatten(), nn.Linear(48, 2))
    result = recorded(tmp_path, fit, model, DataLoader(images, 4, shuffle=True), F.cross_entropy)
    assert [sample["name"] for sample in result.origin["samples"]] == [str(tmp_path / "data/b/17.png")]


@pytest.mark.parametrize("persistent", [False, True])
def test_indices_survive_loader_workers(tmp_path, persistent):
    x, y = table()
    batches = loader(x.share_memory_(), y, shuffle=True, num_workers=2, persistent_workers=persistent)

    def train():
        model = mlp()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        fit(model, (batch for batch, _ in zip(batches, range(3), strict=False)), optimizer=optimizer)
        x[BAD] = math.nan
        fit(model, batches, optimizer=optimizer)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        recorded(tmp_path, train).check("bad-data", [BAD], phase="input")


@pytest.mark.parametrize(("bad", "index"), [(BAD, BAD), (9, None)])
def test_workers_that_began_before_the_recorder(tmp_path, bad, index):
    x, y = table()
    y[bad] = math.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        batches = iter(loader(x, y, num_workers=2))
    recorded(tmp_path, fit, mlp(), batches).check("bad-data", [index], step=bad // BATCH)


def test_a_prefetcher_that_copies_a_step_ahead(tmp_path):
    x, y = table()
    y[BAD] = 0

    def ahead(batches):
        waiting = None
        for batch in batches:
            copied = [tensor.clone() for tensor in batch]
            if waiting:
                yield waiting
            waiting = copied

    recorded(tmp_path, fit, mlp(), ahead(loader(x, y)), ratio).check("bad-data", [BAD], step=STEP)


def test_a_model_that_raises_on_its_own_nan(tmp_path):
    class Policy(nn.Module):
        def __init__(self):
            super().__init__()
            self.mean = mlp()

        def forward(self, x):
            unit = x / x.norm(dim=1, keepdim=True)  # origin
            return torch.distributions.Normal(self.mean(unit), 1.0, validate_args=True)

    x, y = table()
    x[BAD] = 0

    def train():
        with pytest.raises(ValueError, match="loc"):
            fit(Policy(), loader(x, y), lambda normal, y: -normal.log_prob(y).mean())

    recorded(tmp_path, train).check("bad-data", [BAD], step=STEP, op="div")
