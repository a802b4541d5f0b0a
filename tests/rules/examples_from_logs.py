"""Small logs, each of which fires the rules that name it."""

from logs import PROPOSALS, launch

NAN, INF = float("nan"), float("inf")
LEVEL = [2.0, 1.9, 1.95, 1.8, 1.85, 1.7, 1.75, 1.7]
GROWING = [*LEVEL, 9, 80, 4000, NAN]
SUDDEN = [*LEVEL, NAN]


def loop(losses, *, start=0, every=1, name="loss", **columns):
    """A home-made loop's rows. A column is one value for all rows, or a list."""
    rows = []
    for index, loss in enumerate(losses):
        cells = {name: loss} | {k: v[index] if isinstance(v, list) else v for k, v in columns.items()}
        rows.append(f"step {start + index * every} " + " ".join(f"{k} {v}" for k, v in cells.items()) + "\n")
    return "".join(rows)


def arguments(**settings):
    return f"Namespace({', '.join(f'{key}={value!r}' for key, value in settings.items())})\n"


def stop(*others, **terms):
    """The stop message of MetricLogger. A term is a value, or a value and its grad_fn."""
    cells = {f"loss_{name}": 0.4 for name in others} | terms
    shown = {
        k: f"tensor({v[0]}, grad_fn=<{v[1]}Backward0>)" if isinstance(v, tuple) else v
        for k, v in cells.items()
    }
    return "Loss is nan, stopping training\n{" + ", ".join(f"'{k}': {v}" for k, v in shown.items()) + "}\n"


def one_term(**term):
    return loop(LEVEL) + stop("mask", "aux", **term)


def detectron2(end=205, **options):
    return launch(end, **({} if "terms" in options else {"error": PROPOSALS}) | options)


def trainer_rows(rows, lr=5e-5):
    return "".join(
        f"{{'loss': {loss}, 'grad_norm': {norm}, 'learning_rate': {lr}, 'epoch': {index / 100}}}\n"
        for index, (loss, norm) in enumerate(rows, 1)
    )


def vissl(losses, *, optimizer="{'name': 'sgd'}", more="", start=0, ending=None):
    def line(file, text):
        return f"INFO 2024-05-04 10:00:00,000 {file}.py:  12: {text}\n"

    text = line("hydra_config", f"{{'OPTIMIZER': {optimizer}{more}}}") + line(
        "trainer_main", "Starting training...."
    )
    for index, loss in enumerate(losses):
        text += line("log_hooks", f"Rank: 0; [ep: 0] iter: {start + 10 * index}; lr: 0.01; loss: {loss};")
    if ending is None:
        step = start + 10 * len(losses)
        ending = f"FloatingPointError: Infinite Loss or NaN at iteration={step}. Loss value: nan"
    return text + ending + "\n"


def ranks(failing, **term):
    """Two processes, each with its own log."""
    files = {}
    for rank in (0, 1):
        files[f"log.txt{'.rank1' * rank}"] = launch(205, rank=rank, world=2) + stop(**term) * (
            rank in failing
        )
    return files


def logged_rate(lr):
    """The rate is in the rows but not in the config."""
    return detectron2(lr=lr, warmup=0).replace(f"  BASE_LR: {lr}\n", "")


def quantizer(bits):
    return f"  QUANTIZATION:\n    enable: true\n    fm_bit: {bits}\n    fm_stable: false\n"


def anomaly(frames=""):
    return (
        loop(LEVEL)
        + frames
        + "RuntimeError: Function 'SqrtBackward0' returned nan values in its 0th output.\n"
    )


def warned(text):
    return loop(LEVEL) + text + "\n" + loop([NAN, NAN], start=len(LEVEL))


NLL = {"loss_cls": (NAN, "NllLoss")}
CLASS_TERM = {"loss_cls": NAN}
LARS = "{'name': 'lars', 'exclude_bias_and_norm': False, 'eta': 0.02}"
FP16 = arguments(fp16=True)
HALF_WEIGHTS = arguments(torch_dtype="float16", optimizer="adamw")
GTX = "GPU: NVIDIA GeForce GTX 1660\n"
FEW_SHOT = "detectron2==0.6\npython train_net.py --config-file fsdet_10shot.yaml\n"
PIXELS = {"weights": "torchvision/R-50.pkl", "model": "  PIXEL_STD: [1.0, 1.0, 1.0]\n"}
BLOWN_UP = {"loss_cls": NAN, "loss_box_reg": 3e9}
TORCHVISION = "Epoch: [0]  [{}/500]  eta: 0:01:00  lr: 0.001  loss: {} (1.0)\n"
KERAS = "Epoch 1/2\n" + "".join(
    f"{step}/99 [==>.......] - ETA: 9s - loss: {a} - class_loss: {a} - depth_loss: 0.2\n"
    for step, a in enumerate(SUDDEN, 1)
)

EXAMPLES = {
    # The course of the loss
    "sudden": loop(SUDDEN),
    "sudden-inf": loop([*LEVEL, INF]),
    "median-sudden": "".join(TORCHVISION.format(20 * i, x) for i, x in enumerate(LEVEL)) + stop(loss=NAN),
    "growth": loop(GROWING),
    "slight-growth": loop([*LEVEL, 4, 7, 10, NAN]),
    "growth-at-steady-rate": loop(GROWING, lr=0.001),
    "earlier-spike": loop([*LEVEL, 300, 200, *LEVEL, *SUDDEN]),
    "only-row-exploded": loop([1e15, NAN], start=300),
    "other-terms-jumped": "step 1 loss_a: 1.5 loss_b: 0.7 loss_c: 0.2\n"
    "step 2 loss_a: 30.5 loss_b: 8.1 loss_c: nan\n",
    "recovered": loop([*SUDDEN, *LEVEL]),
    "fallen-loss": loop([2.0, 1.2, 0.7, 0.4, 0.2, 0.1, NAN]),
    "first-step": loop([NAN, NAN, NAN]),
    "first-row": loop([NAN, NAN, NAN], start=10, every=10),
    "huge-first-loss": loop([5000, 4000, 4500, NAN]),
    "extreme-first-loss": loop([5e7, 4e7, 4.5e7, NAN]),
    "long-run": loop(SUDDEN, every=500, lr=0.001),
    "first-epoch": "".join(f"Epoch [1/5], Step [{i}/50], Loss: {x}\n" for i, x in enumerate(SUDDEN, 1)),
    "late-epoch": "".join(f"Epoch [4/5], Step [{i}/50], Loss: {x}\n" for i, x in enumerate(SUDDEN, 1)),
    # The gradient
    "gradient-first": loop([*SUDDEN, NAN], grad_norm=[1.0] * 7 + [NAN] * 3),
    "finite-gradient": loop([*SUDDEN, NAN, NAN], grad_norm=[1 + n / 8 for n in range(11)]),
    "other-term-falls": loop([NAN] * 4, start=1, loss_depth=NAN, loss_rgb=[0.4, 0.3, 0.2, 0.15]),
    "first-gradient-nan": loop([2.0, NAN, NAN], grad_norm=NAN),
    "nan-gradient-at-rate-zero": loop([2.0, NAN, NAN], grad_norm=NAN, lr=0.0),
    "gradient-error": loop(LEVEL) + "RuntimeError: The total norm of order 2.0 for gradients is non-finite\n",
    # Which loss failed
    "one-of-two-terms": stop("mask", loss_depth=NAN),
    "box-inf": one_term(loss_box_reg=INF),
    "box-nan": one_term(loss_box_reg=NAN),
    "regression-term": one_term(loss_mse=NAN),
    "built-in-term": one_term(loss_depth=(NAN, "SmoothL1Loss")),
    "unknown-term": one_term(loss_depth=NAN),
    "kl-term": one_term(loss_kl=NAN),
    "neg-term": one_term(loss_depth=(NAN, "Neg")),
    "iou-term": one_term(loss_giou=NAN),
    "nll-term": one_term(**NLL),
    "class-term": arguments(batch_size=2) + one_term(**CLASS_TERM),
    "class-term-old-torch": "torch==1.9.0\n" + one_term(**CLASS_TERM),
    "only-cross-entropy": loop(SUDDEN, name="ce_loss"),
    "no-foreground": one_term(loss_cls=NAN, loss_box_reg=0.0),
    "keras-one-term": KERAS,
    # The learning rate
    "recipe-rate": detectron2(),
    "8-times-recipe": detectron2(lr=0.02),
    "4-times-recipe": detectron2(lr=0.01),
    "logged-8-times-recipe": logged_rate(0.02),
    "logged-4-times-recipe": logged_rate(0.01),
    "far-under-recipe": detectron2(lr=0.0001),
    "wrong-key": "cfg.BASE_LR = 0.0001\n" + detectron2(),
    "rising-steps": detectron2(solver="  GAMMA: 10\n"),
    "no-warmup": detectron2(45, warmup=0),
    "in-warmup": detectron2(65),
    "adam-high-rate": arguments(optimizer="adam", lr=0.05) + loop(SUDDEN),
    "high-rate": loop(SUDDEN, lr=0.3),
    "high-rate-batch-4": arguments(batch_size=4) + loop(SUDDEN, lr=0.3),
    "high-rate-batch-64": arguments(batch_size=64) + loop(SUDDEN, lr=0.3),
    "low-rate": loop(SUDDEN, lr=1e-6),
    "rate-jump": loop(SUDDEN, lr=[0.001] * 7 + [0.01] * 2),
    "rate-rising": loop(SUDDEN, lr=[0.001 * n for n in range(2, 11)]),
    "rate-peaked": loop(SUDDEN, lr=[0.001 * min(n, 8) for n in range(2, 11)]),
    "rate-decayed": loop(SUDDEN, lr=[0.01] * 3 + [0.001] * 6),
    "unlogged-warmup": arguments(warmup_steps=100) + loop(SUDDEN),
    "resume-jump": launch(200) + detectron2(265, start=200, minute=5, lr=0.02),
    # Other attempts and ranks
    "same-step": launch(205, terms=CLASS_TERM) + launch(205, terms=CLASS_TERM, minute=5),
    "same-step-other-rate": launch(205, terms=CLASS_TERM) + launch(205, terms=CLASS_TERM, minute=5, lr=0.001),
    "same-offset": launch(205, terms=CLASS_TERM) + launch(405, start=200, terms=CLASS_TERM, minute=5),
    "earlier-at-higher-rate": detectron2(605) + detectron2(205, minute=5, lr=0.02),
    "cured-by-rate": launch(900) + detectron2(minute=5, lr=0.02),
    "cured-by-precision": launch(900) + detectron2(minute=5, amp=True),
    "not-cured-by-precision": detectron2() + detectron2(minute=5, amp=True),
    "cured-by-no-quantizer": launch(900) + detectron2(minute=5, model=quantizer(2)),
    "not-cured-by-no-quantizer": detectron2() + detectron2(minute=5, model=quantizer(2)),
    "cured-by-lars-exclusion": {
        "a/log.txt": vissl(LEVEL * 3, optimizer=LARS.replace("False", "True"), ending=""),
        "b/log.txt": vissl(LEVEL, optimizer=LARS),
    },
    "all-ranks": ranks((0, 1), **NLL),
    "one-rank": ranks((1,), **NLL),
    "one-rank-one-term": ranks((1,), loss_mask=0.4, **NLL),
    # Other series
    "nan-reward": loop([*LEVEL, 1.7, NAN], reward=[5.0] * 8 + [NAN] * 2),
    "nan-statistic": loop([*LEVEL, 1.7, NAN], spread=[5.0] * 8 + [NAN] * 2),
    "saturated": loop(SUDDEN, d_real=[0.5, 0.9, 0.99, 0.999, 0.999, 0.999, 1.0, 1.0, NAN]),
    "zero-row": "logging_steps=1\n"
    + trainer_rows([(2.0, 1.0), (1.9, 1.0), (0.0, 0.0), (1.9, 1.1), (1.8, 1.0)]),
    # Messages
    "numpy-warning": warned("crop.py:12: RuntimeWarning: invalid value encountered in log"),
    "numpy-warning-in-loss": warned("losses.py:12: RuntimeWarning: divide by zero encountered in log"),
    "zero-times-log": warned(
        "net.py:12: RuntimeWarning: divide by zero encountered in log\n"
        "net.py:12: RuntimeWarning: invalid value encountered in multiply"
    ),
    "even-growth": loop([*(1500 * 40.0**n for n in range(9)), INF]),
    "empty-tensor": loop(SUDDEN) + "advantages: tensor([], device='cuda:0')\n",
    "numpy-overflow": warned("net.py:12: RuntimeWarning: overflow encountered in matmul"),
    "some-samples": warned("WARNING: 2/16 samples got nan grad."),
    "jump-at-tiny-rate": loop([1.7, *(10.6 + n % 3 / 10 for n in range(14))], start=1, lr=4e-9),
    "attention-kernel-fault": loop(SUDDEN)
    + '  File "/env/site-packages/xformers/ops/fmha.py", line 7, in apply\n    out = op(q)\n'
    + "RuntimeError: CUDA error: misaligned address\n",
    "bad-resume": "Resuming from last.pt\n" + loop([NAN, NAN], start=700),
    "invalid-label": loop(SUDDEN) + "IndexError: Target 91 is out of bounds.\n",
    "kernel-warning": "UserWarning: cuDNN SDPA backward got grad_output.strides() != output.strides()\n"
    + loop(SUDDEN),
    "anomaly": anomaly(),
    "anomaly-with-frames": anomaly(
        "UserWarning: Traceback of forward call that caused the error:\n"
        '  File "train.py", line 9, in f\n    x.sqrt()\n'
    ),
    # Initial weights
    "first-step-loaded-weights": arguments(weights="old.pth") + loop([NAN, NAN]),
    "no-weights": detectron2(weights=""),
    "no-weights-growth": detectron2(weights="", terms=BLOWN_UP),
    "no-weights-one-term": detectron2(weights="", terms=CLASS_TERM),
    "trunk-not-loaded": "Not found: trunk.conv1.weight, not initialized\n" + vissl(LEVEL),
    "pixel-std": detectron2(**PIXELS),
    "pixel-std-one-term": detectron2(**PIXELS, terms=CLASS_TERM),
    # Precision
    "bf16": arguments(bf16=True) + loop(SUDDEN),
    "fp16-sudden": FP16 + loop(SUDDEN),
    "fp16-gradient-first": FP16 + loop([*SUDDEN, NAN], grad_norm=[1.0] * 7 + [NAN] * 3),
    "equal-distances": loop([*LEVEL, NAN] * 3 + LEVEL),
    "fp16-growth": FP16 + loop(GROWING),
    "fp16-kl-term": FP16 + one_term(loss_kl=NAN),
    "nan-latents": loop(LEVEL) + "Found NaN in the latents, stopping\n",
    "fp16-t5": arguments(fp16=True, model="t5-base") + loop([NAN, NAN]),
    "t5": arguments(model="t5-base") + loop([NAN, NAN]),
    "fp16-box-term": FP16 + one_term(loss_giou=NAN),
    "fp16-late-error": FP16 + "RuntimeError: loss is nan at step 9000\n",
    "fp16-output-error": FP16 + "RuntimeError: probability tensor contains either inf or nan\n",
    "loss-scale": loop(SUDDEN, loss_scale=1024),
    "scaler-stopped": loop(LEVEL) + "FloatingPointError: Minimum loss scale reached (0.0001).\n",
    "skipped-step": loop(SUDDEN, grad_norm=[1.0, 1.0, INF] + [1.0] * 6),
    "rate-stays-zero": trainer_rows([(0.0, NAN)] * 4, lr=0.0),
    "yolo": {"results.csv": "epoch,train/box_loss,lr/pg0\n1,1.5,0.01\n2,1.4,0.01\n3,nan,0.01\n"},
    # The optimizer and the loss's settings
    "half-weights-adam": HALF_WEIGHTS + loop([2.0, NAN, NAN]),
    "half-weights-adam-late": HALF_WEIGHTS + loop(SUDDEN),
    "zero-eps": arguments(optimizer="adam", adam_eps=0.0) + loop(SUDDEN),
    "lone-spike": loop([*LEVEL * 4, 9000, *LEVEL]),
    "unbounded": loop([2 - n**4 for n in range(40)]),
    "leap": loop([*LEVEL * 4, 9e5, 4e9, INF, NAN]),
    "coco-on-one-gpu": "".join(
        f"mmdet - INFO - Epoch [1][{step}/58633] lr: 1.000e-02, loss_cls: {loss}, loss_bbox: {loss}\n"
        for step, loss in ((550, 1.2), (600, 1.1), (650, 1.2), (700, NAN))
    ),
    "fp16-large-activation": arguments(fp16=True)
    + loop(SUDDEN, act_max=[*(4**n for n in range(7)), 4e4, INF]),
    "shrinking-sigma": loop(SUDDEN, sigma=[*(0.5**n for n in range(8)), NAN]),
    "shrinking-scale": arguments(w_bits=8) + loop(SUDDEN, min_scale=[*(0.5**n for n in range(8)), NAN]),
    "quantizer-switched-on": loop(LEVEL) + "Enabling fake quantization\n" + loop([NAN], start=8),
    "huge-first-loss-low-rate": loop([2e4, 3e5, 4e6, NAN], lr=1e-6),
    "second-step": loop([2.0, NAN, NAN]),
    "swapped-betas": arguments(optimizer="adam", betas=(0.999, 0.9)) + loop(GROWING),
    "weight-decay": arguments(optimizer="sgd", weight_decay=100.0) + loop(GROWING),
    "momentum-0.99": arguments(optimizer="sgd", momentum=0.99) + loop(GROWING),
    "momentum": arguments(optimizer="sgd", momentum=0.999) + loop(GROWING),
    "lars": vissl(LEVEL, optimizer=LARS),
    "lars-trust": vissl(LEVEL, optimizer=LARS),
    "lars-late-error": vissl([5.0], optimizer=LARS, start=48000),
    "temperature": vissl(LEVEL, more=", 'LOSS': {'name': 'nce', 'nce': {'temperature': 0.001}}"),
    # The environment
    "old-cuda": "GPU: NVIDIA GeForce RTX 3090\ntorch==1.6.0+cu101\n" + loop(SUDDEN),
    "anomaly-in-attention": anomaly().replace("Sqrt", "ScaledDotProductEfficientAttention"),
    "gtx-16": GTX + loop(SUDDEN),
    "gtx-16-first-step": GTX + loop([NAN, NAN]),
    "few-shot": FEW_SHOT + detectron2(),
    "few-shot-first-step": FEW_SHOT + detectron2(0),
    "stock-recipe": detectron2(
        solver="DATASETS:\n  TRAIN: [coco_2017_train]\n",
        extra="[05/04 10:00:00] d2.data INFO: 9000 images left.\n",
    ),
    # Quantization
    "2-bit": detectron2(model=quantizer(2), solver="  WEIGHT_DECAY: 0.0001\n"),
    "2-bit-first-step": detectron2(0, model=quantizer(2)),
    "2-bit-one-term": detectron2(model=quantizer(2), terms=CLASS_TERM),
    "8-bit": detectron2(model=quantizer(8), terms=BLOWN_UP),
    "quantized-layers": detectron2(
        extra="[05/04 10:00:00] d2.engine INFO: Model:\nNet(\n  (conv): QuantConv2d(3, 8)\n)\n"
    ),
}
