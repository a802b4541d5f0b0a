"""Faults inside the models and losses of torch and torchvision, and healthy runs of many shapes."""

import math

import pytest
from recording import BAD, BATCH, DataLoader, F, fit, loader, mlp, nn, recorded, table, torch

pytestmark = pytest.mark.filterwarnings("ignore")


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(20, 8), nn.Linear(8, 1)
        self.attention = nn.MultiheadAttention(8, 2, dropout=0.1, batch_first=True)

    def forward(self, tokens):
        x = self.embed(tokens)
        x, _ = self.attention(x, x, x, key_padding_mask=tokens == 0)  # origin
        return self.head(x[:, 0])[:, 0]


def test_attention_over_padding_alone_in_batches_of_changing_width(tmp_path):
    torch.manual_seed(0)
    texts = [(torch.randint(1, 20, (0 if i == BAD else 1 + i % 11,)), 1.0) for i in range(160)]

    def collate(samples):
        tokens, labels = zip(*samples, strict=True)
        return nn.utils.rnn.pad_sequence(tokens, batch_first=True), torch.tensor(labels)

    result = recorded(tmp_path, fit, Reader(), DataLoader(texts, BATCH, collate_fn=collate))
    result.check("bad-data", [BAD], module="attention", op="softmax")


def test_the_angle_between_a_sample_and_itself(tmp_path):
    x, _ = table()
    other = torch.randn_like(x)
    other[BAD] = x[BAD]
    tower = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 8))

    def loss(out, other):
        return F.cosine_similarity(out, tower(other)).acos().mean()  # origin

    result = recorded(tmp_path, fit, tower, loader(x, other, batch=4), loss)
    result.check("bad-data", [BAD], op="acos")


def boxes(count, broken):
    torch.manual_seed(0)
    for index in range(count):
        corners = torch.randint(0, 16, (1 + index % 3, 2)).float()
        found = torch.cat([corners, corners + 14], 1)
        found[0, 2] = found[0, 0] if index == broken else found[0, 2]
        yield torch.rand(3, 32, 32), {"boxes": found, "labels": torch.ones(len(found), dtype=torch.long)}


@pytest.mark.parametrize("batch", [2, 3])
def test_a_detectors_loss_computed_outside_its_forward(tmp_path, batch):
    detection = pytest.importorskip("torchvision.models.detection")
    backbone = nn.Sequential(nn.Conv2d(3, 4, 3, 4, 1))
    backbone.out_channels = 4
    anchors = detection.anchor_utils.AnchorGenerator(((12,),), ((1.0,),))
    model = detection.RetinaNet(backbone, 2, anchor_generator=anchors)

    def train():
        optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
        for images, targets in DataLoader(
            list(boxes(24, 17)), batch, collate_fn=lambda b: list(map(list, zip(*b, strict=True)))
        ):
            stacked = detection.image_list.ImageList(torch.stack(images), [(32, 32)] * batch)
            features = [model.backbone(stacked.tensors)]
            head, grid = model.head(features), model.anchor_generator(stacked, features)
            loss = sum(model.compute_loss(targets, head, grid).values())  # origin
            if not math.isfinite(loss):
                return
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    result = recorded(tmp_path, train)
    result.check("bad-data", [17], step=17 // batch, op="log")


def test_a_constant_that_was_never_initialised(tmp_path):
    class Shift(nn.Module):
        def __init__(self):
            super().__init__()
            self.offset = torch.full((16,), math.nan)

        def forward(self, x):
            return x + self.offset  # origin

    recorded(tmp_path, fit, mlp(Shift()), loader(*table())).check("bad-init", step=0, module="1")


def autoencoder():
    encoder, decoder = nn.Linear(6, 4), nn.Linear(2, 6)
    nn.init.zeros_(encoder.weight), nn.init.zeros_(encoder.bias)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 0.01)
    for x, _ in loader(*table(2400)):
        mean, log_variance = encoder(x).chunk(2, 1)
        error = F.mse_loss(decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp()), x)
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).mean()
        optimizer.zero_grad()
        (error + 0.05 * divergence).backward()
        optimizer.step()


def adversaries():
    generator, critic = nn.Linear(6, 6), mlp()
    optimizers = [torch.optim.Adam(model.parameters(), 0.01) for model in (critic, generator)]
    for x, _ in loader(*table(1600)):
        fake = generator(torch.randn_like(x))
        losses = (lambda: critic(fake.detach()) - critic(x), lambda: -critic(fake))  # noqa: B023
        for optimizer, loss in zip(optimizers, losses, strict=True):
            optimizer.zero_grad()
            F.softplus(loss()).mean().backward()
            optimizer.step()


def one_at_a_time():
    x, _ = table(500)
    model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 2))
    fit(
        model,
        loader(x, (x[:, 0] > 0).long(), batch=1),
        F.cross_entropy,
        torch.optim.Adam(model.parameters(), 0.02),
    )


def with_a_large_loss_scale():
    model, scaler = mlp(nn.BatchNorm1d(16)), torch.amp.GradScaler("cpu", 2.0**44, growth_interval=5)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for x, y in loader(*table(1200)):
        with torch.autocast("cpu", torch.float16):
            loss = F.mse_loss(model(x), y)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(optimizer)
        scaler.update()


def with_sparse_and_lazy_weights():
    model = nn.Sequential(nn.EmbeddingBag(9, 4, sparse=True), nn.LazyLinear(1), nn.Flatten(0))
    fit(model, loader(torch.randint(9, (160, 3)), torch.rand(160)))


def with_a_gradient_penalty():
    def loss(pair, y):
        x, out = pair
        (slope,) = torch.autograd.grad(out.sum(), x, create_graph=True)
        return F.mse_loss(out, y) + slope.square().mean() + torch.vmap(model[0])(x).mean() * 0

    model = mlp()
    fit(
        lambda x: (x.requires_grad_(), model(x)), loader(*table()), loss, torch.optim.Adam(model.parameters())
    )


def with_torchscript():
    model = mlp(torch.jit.script(nn.Sequential(nn.Linear(16, 16), nn.BatchNorm1d(16))))
    fit(model, loader(*table()))
    torch.jit.trace(model.eval(), torch.zeros(1, 6))
    torch.fx.symbolic_trace(mlp())


@pytest.mark.parametrize(
    "train",
    [
        *(autoencoder, adversaries, one_at_a_time, with_a_large_loss_scale),
        *(with_sparse_and_lazy_weights, with_a_gradient_penalty, with_torchscript),
    ],
)
def test_a_healthy_run_raises_no_alarm(tmp_path, train):
    result = recorded(tmp_path, train)
    assert (result.verdict, result.origin) == ("healthy", None), result.json["headline"]
