"""The configs of mmcv 1.x and mmengine: what really applied, and how to change it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from nanpost.records import Record
from nanpost.settings import (
    LOGGED_EPOCH,
    LOGGED_NAMES,
    LOGGED_RATES,
    Authority,
    Fact,
    Framework,
    Key,
    Override,
    Recipe,
    Setting,
    Setup,
    Spelling,
    Wish,
    as_number,
)

from ...engine.config import warmup
from ...engine.config.spelling import assignments
from ...engine.config.vocabulary import Lookup, basics, optimizer_named, put, rescale
from ...engine.text.messages import Line, Messages
from ...engine.text.patterns import COUNT, NUMBER, Match
from .habits import MMCV_RESUMING, data_habits, resuming

_ONE_STAGE, _TWO_STAGES = Recipe("RetinaNet", 0.01, 16, 500), Recipe("R-CNN", 0.02, 16, 500)
_RECIPES = (("retina|fcos|atss|gfl", _ONE_STAGE), ("rcnn", _TWO_STAGES))
_COCO_IMAGES = 117_266  # those of train2017 that have a box
_SMALL_BATCHES = (1, 2, 4)
_OF_OPTIMIZER = {Key.LR: "lr", Key.MOMENTUM: "momentum", Key.WEIGHT_DECAY: "weight_decay", Key.EPS: "eps"}
_KEYS = {
    Key.MAX_ITER: ("train_cfg.max_iters", "runner.max_iters"),
    Key.LOG_PERIOD: ("default_hooks.logger.interval", "log_config.interval"),
    Key.SEED: ("randomness.seed", "seed"),
    Key.MODEL: ("model.type",),
    Key.DATASET: ("dataset_type", "train_dataloader.dataset.type"),
    Key.WORLD_SIZE: ("(world size)",),
}
_DECAYING = ("MultiStepLR", "StepLR", "CosineAnnealingLR", "PolyLR", "ExponentialLR")
_CLIP_NORM = "35"  # what mmdetection's own configs use


def translate(settings: Mapping[str, Setting]) -> Setup:
    lookup = Lookup(settings)
    setup = basics(lookup)
    is_new = any(key.startswith("optim_wrapper.") for key in settings)
    optimizer = "optim_wrapper.optimizer" if is_new else "optimizer"
    for key, name in _OF_OPTIMIZER.items():
        put(setup, key, lookup.exact(f"{optimizer}.{name}"))
    for key, names in _KEYS.items():
        put(setup, key, lookup.exact(*names))
    if named := lookup.exact(f"{optimizer}.type"):
        put(setup, Key.OPTIMIZER, named, optimizer_named(named.value))
    if is_new or named:
        setup.spelling = FRAMEWORK.spelling if is_new else MMCV.spelling
    _batch_and_rate(lookup, setup)
    _warmup(lookup, setup)
    _clipping(lookup, setup)
    _precision(lookup, setup)
    sources = map(lookup.exact, ("load_from", "model.backbone.init_cfg.checkpoint", "model.pretrained"))
    if frozen := lookup.exact("model.backbone.norm_eval"):
        put(setup, Key.FROZEN_NORM, frozen)
        put(setup, Key.WEIGHTS, lookup.exact("load_from"), "")
    put(setup, Key.WEIGHTS, next((source for source in sources if source and source.value), None))
    # Without the number of GPUs, the rate per sample is not known.
    if setup.text(Key.OPTIMIZER) == "sgd" and setup.get(Key.WORLD_SIZE):
        model = setup.text(Key.MODEL).lower()
        setup.recipe = next((recipe for name, recipe in _RECIPES if re.search(name, model)), None)
    elif not setup.get(Key.BATCH) and not named:
        _batch_from_epoch(lookup, setup)
    return setup


def _batch_from_epoch(lookup: Lookup, setup: Setup) -> None:
    """Without a config, an epoch as long as COCO's at a small batch shows that batch."""
    length, names, rates = lookup.exact(LOGGED_EPOCH), lookup.value(LOGGED_NAMES), lookup.value(LOGGED_RATES)
    if not (length and isinstance(names, tuple) and isinstance(rates, tuple) and "loss_bbox" in names):
        return
    steps, peak = lookup.number(LOGGED_EPOCH) or 0, as_number(rates[0]) or 0
    batch = next((size for size in _SMALL_BATCHES if abs(_COCO_IMAGES / size - steps) <= 2), None)
    recipe = _TWO_STAGES if "loss_rpn_cls" in names else _ONE_STAGE
    if batch and recipe.lr / 2 < peak <= recipe.lr:  # the recipe's own rate, not scaled down
        setup.facts[Key.BATCH] = Fact(batch, LOGGED_EPOCH, length.place, settable=False, assumed=True)
        setup.recipe = recipe


def _batch_and_rate(lookup: Lookup, setup: Setup) -> None:
    gpus = lookup.exact("gpu_ids")
    if gpus and isinstance(gpus.value, tuple) and gpus.value and not setup.get(Key.WORLD_SIZE):
        put(setup, Key.WORLD_SIZE, gpus, len(gpus.value))
    elif lookup.value("(distributed)") is False and not setup.get(Key.WORLD_SIZE):
        put(setup, Key.WORLD_SIZE, lookup.exact("(distributed)"), 1)
    world, factor = setup.number(Key.WORLD_SIZE), lookup.exact("(rate factor)")
    names = ("train_dataloader.batch_size", "data.train_dataloader.samples_per_gpu", "data.samples_per_gpu")
    per_step = (lookup.number(*names) or 0) * (world or 1)
    if per_step > 0:
        repeats = lookup.number("optim_wrapper.accumulative_counts", "optimizer_config.cumulative_iters")
        put(setup, Key.BATCH, lookup.exact(*names), int(per_step * (repeats or 1)))
        setup.facts[Key.BATCH] = setup.facts[Key.BATCH]._replace(assumed=not world)
    base = lookup.number("auto_scale_lr.base_batch_size")
    if factor:
        rescale(setup, Key.LR, lookup.number(factor.key), factor)
    elif lookup.value("auto_scale_lr.enable") is True and base and world:
        rescale(setup, Key.LR, per_step / base)


def _warmup(lookup: Lookup, setup: Setup) -> None:
    if policy := lookup.exact("lr_config.policy"):
        length = lookup.exact("lr_config.warmup_iters")
        if not lookup.value("lr_config.warmup"):  # the length is then ignored
            if str(policy.value).lower() in ("step", "poly", "cosineannealing", "fixed", "exp"):
                put(setup, Key.WARMUP, lookup.exact("lr_config.warmup") or policy, 0)
        elif length and lookup.value("lr_config.warmup_by_epoch"):
            warmup.put_in_unit(setup, length, "epoch")
        else:
            put(setup, Key.WARMUP, length)
        return
    stages = {
        key.removesuffix(".type"): setting
        for key, setting in lookup.settings.items()
        if re.fullmatch(r"param_scheduler(?:\.\d+)?\.type", key)
    }
    for stage, kind in stages.items():
        end = lookup.exact(f"{stage}.end")
        rises = (lookup.number(f"{stage}.start_factor") or 0) < (lookup.number(f"{stage}.end_factor") or 1)
        if end and str(kind.value).endswith(("LinearLR", "WarmupLR")) and rises:
            if lookup.value(f"{stage}.by_epoch") is False:
                put(setup, Key.WARMUP, end)
            else:
                warmup.put_in_unit(setup, end, "epoch")
            return
    if stages and all(kind.value in _DECAYING for kind in stages.values()):
        put(setup, Key.WARMUP, next(iter(stages.values())), 0)


def _clipping(lookup: Lookup, setup: Setup) -> None:
    sections = ("optim_wrapper.clip_grad", "optimizer_config.grad_clip")
    limits = (f"{section}.{name}" for section in sections for name in ("max_norm", "clip_value"))
    logged = lookup.exact(LOGGED_NAMES)
    if logged and isinstance(logged.value, tuple) and "grad_norm" in logged.value:  # logged only when clipped
        put(setup, Key.GRAD_CLIP, logged._replace(key="grad_norm"), True)
    if clipping := lookup.exact(*limits, *sections):
        put(setup, Key.GRAD_CLIP, clipping, bool(clipping.value or setup.value(Key.GRAD_CLIP)))
    elif not setup.get(Key.GRAD_CLIP):
        put(setup, Key.GRAD_CLIP, lookup.exact("optim_wrapper.type"), False)


def _precision(lookup: Lookup, setup: Setup) -> None:
    hook = lookup.exact("optimizer_config.type")
    old = next((setting for key, setting in lookup.settings.items() if key.startswith("fp16.")), None)
    if wrapper := lookup.exact("optim_wrapper.type"):
        dtype = str(lookup.value("optim_wrapper.dtype"))
        is_full = "Amp" not in str(wrapper.value) or dtype in ("float32", "float64")
        put(setup, Key.PRECISION, wrapper, "fp32" if is_full else "bf16" if "bf" in dtype else "fp16")
    elif old or (hook and "Fp16" in str(hook.value)):
        put(setup, Key.PRECISION, old or hook, "fp16")
    elif (switch := lookup.exact("amp")) and switch.value is True:  # without the config that it changed
        put(setup, Key.PRECISION, switch, "fp16")


def _options(values: dict[str, str]) -> Override:
    resumes = ("--resume", "--resume-from", "--auto-resume")
    return Override(assignments(values), "--cfg-options", if_present=resumes)


def _spell_shared(wish: Wish, optimizer: str, clipping: str) -> Override | None:
    if wish.key in _OF_OPTIMIZER and (wish.fact or wish.key is Key.LR):
        return _options({f"{optimizer}.{_OF_OPTIMIZER[wish.key]}": wish.text})
    if wish.key is Key.GRAD_CLIP and wish.fact:
        # A dict can't be merged into None: `_delete_` makes it replace the None.
        replacing = {f"{clipping}._delete_": "True"} if clipping in wish.settings else {}
        return _options({f"{clipping}.max_norm": _CLIP_NORM, **replacing})
    return None


def _spell_mmengine(wish: Wish) -> Override | None:
    if wish.key is Key.PRECISION:
        if (wrapper := wish.settings.get(wish.own_key)) and "Amp" in str(wrapper.value):
            # Another wrapper would reject `loss_scale`, and `--amp` would put this one back.
            return _options({"optim_wrapper.dtype": "float32" if wish.value == "fp32" else "bfloat16"})
        return Override(edit="use neither `--amp` nor `AmpOptimWrapper`") if wish.value == "fp32" else None
    if wish.key is Key.WARMUP:
        if wish.own_key.endswith(".end") and wish.setup.number(Key.WARMUP):
            return _options({wish.own_key: wish.text})
        stage = f"dict(type='LinearLR', start_factor=0.001, by_epoch=False, end={wish.text})"
        return Override(edit=f"put `{stage}` first in the config's `param_scheduler`")
    return _spell_shared(wish, "optim_wrapper.optimizer", "optim_wrapper.clip_grad")


def _spell_mmcv(wish: Wish) -> Override | None:
    if wish.key is Key.PRECISION and wish.value == "fp32":
        is_hook = wish.own_key == "optimizer_config.type"
        return (
            Override(edit="replace `Fp16OptimizerHook` in the config")
            if is_hook
            else _options({"fp16": "None"})
        )
    if wish.key is Key.WARMUP and wish.setup.number(Key.WARMUP) is not None:
        switch = {} if wish.setup.number(Key.WARMUP) else {"warmup": "linear", "warmup_ratio": "0.001"}
        return _options({f"lr_config.{k}": v for k, v in {"warmup_iters": wish.text, **switch}.items()})
    return _spell_shared(wish, "optimizer", "optimizer_config.grad_clip")


FRAMEWORK = Framework(
    "mmdet",
    translate,
    keys={Key.LR: "optim_wrapper.optimizer.lr", Key.SEED: "randomness.seed"},
    spelling=Spelling(spell=_spell_mmengine),
    first_step=1,
    half_by_default=False,
    usual_period=50,
    log_files="the work directory's `.log` file and its config",
    resuming=resuming,
    data_habits=data_habits,
)
# Without a config, only the rows' form shows that mmengine's keys would do nothing.
MMCV = replace(
    FRAMEWORK,
    keys={Key.LR: "optimizer.lr"},
    spelling=Spelling(spell=_spell_mmcv),
    resuming=lambda settings: MMCV_RESUMING,
)
SETTING_MESSAGES = Messages(FRAMEWORK)


@SETTING_MESSAGES.on(
    ("GPU number:", "GPU(s) with"), rf"(?:^GPU number:|Training with(?= \d+ GPU\(s\))) ({COUNT})"
)
def _world_size(match: Match, line: Line) -> Iterator[Record]:
    yield line.reported("world size", int(match[1]))


@SETTING_MESSAGES.on("Distributed training:", r" - INFO - Distributed training: (True|False)", own=False)
def _distributed(match: Match, line: Line) -> Iterator[Record]:
    yield line.reported("distributed", match[1] == "True")


@SETTING_MESSAGES.on(
    ("automatically scaled", "Scaling the original LR"),
    rf"LR has been automatically scaled from ({NUMBER}) to ({NUMBER})|"
    r"Scaling the original LR by (\d+(?:\.\d+)?)",
)
def _scaled(match: Match, line: Line) -> Iterator[Record]:
    if match[3]:
        yield line.reported("rate factor", float(match[3]))
    elif float(match[1]):
        yield line.setting("optimizer.lr", float(match[1]))
        yield line.reported("rate factor", float(match[2]) / float(match[1]))


@SETTING_MESSAGES.on("Exp name:", r" - INFO - Exp name: \S{0,200}[-_](?:amp|fp16)[-_.]")
def _half_in_name(match: Match, line: Line) -> Iterator[Record]:
    """OpenMMLab's configs say so in their names. A printed config replaces this."""
    yield line.reported("precision", "fp16", Authority.QUOTED)
