"""Lines and series that look like evidence, beside those that are."""

import pytest
from examples_from_logs import LEVEL, NAN, SUDDEN, arguments, loop, one_term, warned
from logs import write

import nanpost
from nanpost.settings import Key

LONG = [*LEVEL * 5, NAN, NAN]
WARNING = "{}:12: RuntimeWarning: invalid value encountered in divide\n  {}"
NEW = "Some weights of Net are newly initialized: ['{}']\n"


@pytest.fixture
def judged(tmp_path):
    return lambda text: nanpost.analyze(write(tmp_path, {"log.txt": text})).judged


def nan_first(name):
    return loop([*LEVEL, 1.7, NAN], **{name: [5.0] * 8 + [NAN] * 2})


def falling_to_zero(name):
    return loop(SUDDEN, **{name: [0.5, 0.4, 0.3, 0.2, 0.1, 0.0, 0.0, 0.0, 0.0]})


def fault_in(file, message):
    frame = f'  File "/env/site-packages/{file}", line 7, in run\n    op(q)\n'
    return f"{loop(SUDDEN)}{frame}RuntimeError: {message}\n"


@pytest.mark.parametrize(
    ("rule", "real", "similar"),
    [
        (
            "data-some-samples",
            [warned("WARNING: 1 sample got NaN gradients"), warned("WARNING: 3 of 8 examples had nan loss")],
            [
                warned("WARNING: 8/8 samples got nan grad"),
                warned("INFO: Dropped 14 samples with NaN values"),
                "2/16 samples got nan grad\n" + loop(LONG),
            ],
        ),
        (
            "data-numpy-warning",
            [
                warned(WARNING.format("/src/retrieval/crop.py", "x = x / x.std()")),
                warned(WARNING.format(r"C:\losses\crop.py", "x = x / x.std()")),
            ],
            [warned(WARNING.format("train.py", "iou = overlap / union"))],
        ),
        (
            "singular-numpy-warning",
            [warned(WARNING.format("metric_learning/losses.py", "iou = overlap / union"))],
            [warned(WARNING.format("lossless.py", "x = x / x.std()"))],
        ),
        (
            "data-input-series-first",
            [nan_first("reward")],
            [
                nan_first("target_q"),
                nan_first("rewards/chosen"),
                loop(LONG, reward=[5.0] * 3 + [NAN] * (len(LONG) - 3)),
            ],
        ),
        ("singular-saturated", [falling_to_zero("d_fake")], [falling_to_zero("teacher_forcing_prob")]),
        (
            "init-backbone-missing",
            [
                NEW.format("model.decoder.layers.0.fc1.weight") + loop([NAN, NAN]),
                NEW.format("decoder.block.0.layer.0.q.weight") + loop([NAN, NAN]),
            ],
            [
                NEW.format("mask_decoder.layers.0.weight") + loop([NAN, NAN]),
                NEW.format("proj_mlp.layers.0.weight") + loop([NAN, NAN]),
            ],
        ),
        (
            "env-fault-in-kernel",
            [fault_in("kernels/scaled_fp8.py", "Triton Error [CUDA]: misaligned address")],
            [fault_in("triton/jit.py", "Triton Error [CUDA]: out of memory")],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_rule_tells_its_evidence_from_what_is_similar(judged, rule, real, similar):
    fired = [rule in {item.rule for item in judged(text).weighed} for text in (*real, *similar)]
    assert fired == [True] * len(real) + [False] * len(similar)


@pytest.mark.parametrize(
    ("header", "is_learned"),
    [
        ("python train.py --bits 4\n", True),
        ("python qlora.py --bits 4\n", False),
        (arguments(model_name="org/net-7B-GPTQ", bits=4), False),
        (arguments(optim_bits=8), False),
    ],
)
def test_a_width_in_bits_does_not_always_mean_a_learned_scale(judged, header, is_learned):
    assert bool(judged(header + loop(SUDDEN)).attempt.setup.get(Key.QUANTIZATION)) == is_learned


@pytest.mark.parametrize(
    ("line", "on_cpu"),
    [
        ("Using device: cpu", True),
        ("INFO: Training on CPU", True),
        ("offload_optimizer:\n  device: cpu", False),
        ("Loading on cpu", False),
    ],
)
def test_a_script_can_announce_the_cpu(judged, line, on_cpu):
    assert bool(judged(f"{line}\n{loop(SUDDEN)}").attempt.setup.get(Key.DEVICE)) == on_cpu


@pytest.mark.parametrize(
    ("header", "is_too_old"),
    [
        ("GeForce RTX 3060\nSuccessfully opened dynamic library libcudart.so.10.1", True),
        ("GeForce RTX 5080\ntorch==2.5.1+cu124", True),
        ("GeForce RTX 5080\ntorch==2.8.0+cu128", False),
        ("GeForce RTX 3060\ntorch==2.1.0+cu118\nInstalled version of CUDA: 10.1", False),
        ("GeForce RTX 3060\nCUDA runtime version: 10.1.243", False),
        ("NVIDIA RTX 5000\ntorch==1.6.0+cu101", False),
        ("GeForce RTX 3060\ntorch==1.6.0+cu101\nUsing device: cpu", False),
    ],
)
def test_only_the_cuda_in_use_can_be_too_old_for_the_gpu(judged, header, is_too_old):
    assert ("env-old-cuda" in {one.rule for one in judged(f"{header}\n{loop(SUDDEN)}").weighed}) == is_too_old


@pytest.mark.parametrize("losses", [[NAN, NAN], [2.0, NAN, NAN]])
def test_an_early_nan_alone_does_not_blame_the_initial_weights(judged, losses):
    assert judged(loop(losses)).causes[0].is_guess


@pytest.mark.parametrize(("steps", "is_periodic"), [((30, 70, 110), True), ((30, 55, 110), False)])
def test_spikes_of_one_step_point_to_a_batch_and_more_so_at_equal_distances(judged, steps, is_periodic):
    losses = [3e6 if step in steps else LEVEL[step % len(LEVEL)] for step in range(130)]
    cause = judged(loop(losses)).causes[0]
    assert cause.id == "bad-data"
    assert ("data-equal-distances" in [item.rule for item in cause.evidence]) == is_periodic


def test_a_box_loss_over_no_positives_does_not_blame_the_boxes(judged):
    text = loop(SUDDEN, name="loss_bbox", loss_cls=0.7, num_pos=[4] * (len(SUDDEN) - 1) + [0])
    assert judged(text).causes[0].id == "empty-targets"


def test_a_skipped_step_shows_nothing_about_its_gradient(judged):
    warning = "WARNING epoch 1 batch 24 (step 24): loss is nan, skipping update\n"
    result = judged(loop(LEVEL[:3], every=10) + warning + loop(LEVEL, start=30, every=10))
    assert result.failure.iteration == 24
    assert "empty-loss-recovered" not in {one.rule for one in result.weighed}


def test_a_negative_nll_is_no_cross_entropy(judged):
    text = loop([-0.5] * 8 + [NAN], name="nll_loss", mse_loss=0.3)
    assert judged(text).causes[0].id == "loss-singularity"


@pytest.mark.parametrize(("first_high", "counts"), [(4.0, True), (40.0, False)])
def test_growth_that_begins_with_a_jump_does_not_speak_against_the_data(judged, first_high, counts):
    result = judged(loop([*LEVEL * 4, first_high, 60, 900, 2e4, 5e6, NAN]))
    assert ("data-growth" in {item.rule for item in result.weighed}) == counts


def test_a_fork_with_its_own_script_gets_no_option_of_the_yolo_command(judged):
    result = judged(
        "python train.py --cfg net-qat.cfg\nEpoch gpu_mem GIoU obj cls total targets img_size\n"
        "0/9 3.1G nan nan nan nan 12 416: 1%|#| 1/90 [00:01<01:30]\n"
    )
    assert result.attempt.setup.value(Key.QUANTIZATION) == "QAT"
    assert "amp=False" not in " ".join(fix for cause in result.causes for fix in cause.fixes)


@pytest.mark.parametrize(
    "opening",
    [
        "It is the small model, with --precision fp16, batch 64, lr 1e-4. It runs for a day and then:\n",
        "I train with your script, with fp16=True.\n\n",
        "INFO - model=net autocast_dtype=float16 lr=0.001\n",
        arguments(fp16=False) + "INFO - Loaded model with dtype torch.float16\n",
    ],
)
def test_other_ways_to_show_float16(judged, opening):
    assert judged(opening + loop(SUDDEN)).attempt.setup.value(Key.PRECISION) == "fp16"


@pytest.mark.parametrize(
    "opening", [arguments(autocast=False, autocast_dtype="float16"), "I know that --fp16 is available.\n\n"]
)
def test_float16_that_is_not_in_use(judged, opening):
    assert judged(opening + loop(SUDDEN)).attempt.setup.value(Key.PRECISION) != "fp16"


def test_a_gradient_norm_that_repeats_does_not_show_sound_weights(judged):
    weighed = judged(loop([*SUDDEN, NAN, NAN], grad_norm=1.0)).weighed
    assert "empty-gradient-stayed-finite" not in {item.rule for item in weighed}


def test_a_quantizer_in_a_listing_of_settings(judged):
    listing = "".join(f"INFO - {entry}\n" for entry in ("lr: 0.01", "wbits: 4", "quantizer: lsq"))
    assert judged(listing + loop(SUDDEN)).attempt.setup.value(Key.QUANTIZATION) == "4-bit LSQ"


def test_bit_widths_in_a_listing_with_quantization_off(judged):
    listing = "".join(f"INFO - {entry}\n" for entry in ("lr: 0.01", "quantize: False", "act_bits: 8"))
    assert judged(listing + loop(SUDDEN)).attempt.setup.value(Key.QUANTIZATION) is None


def test_a_script_of_its_own_does_not_show_that_ultralytics_used_its_rate(judged):
    result = judged(
        "python train.py --lr0 0.05\nEpoch GPU_mem box_loss cls_loss dfl_loss Instances Size\n"
        "1/9 3.1G nan nan nan 12 640: 1%|#| 1/90 [00:01<01:30]\n"
    )
    assert result.attempt.setup.value(Key.LR) is None  # the default optimizer ignores it


def fired(analyzed, text):
    return {one["rule"] for cause in analyzed(text).to_dict()["causes"] for one in cause["evidence"]}


@pytest.fixture
def analyzed(tmp_path):
    return lambda text: nanpost.analyze(write(tmp_path, {"log.txt": text}))


def test_a_log_of_zero_and_a_product_on_another_line_are_no_cross_entropy(analyzed):
    text = warned(
        "prepare.py:12: RuntimeWarning: divide by zero encountered in log\n"
        "prepare.py:40: RuntimeWarning: invalid value encountered in multiply"
    )
    assert analyzed(text).causes[0].id == "bad-data"


def test_an_empty_tensor_among_finite_rows_is_routine(analyzed):
    assert "empty-tensor-printed" not in fired(analyzed, "boxes: tensor([], size=(0, 4))\n" + loop(SUDDEN))


def test_a_last_division_does_not_show_a_cross_entropy(analyzed):
    assert "empty-cross-entropy-proven" not in fired(analyzed, one_term(loss_cls=(NAN, "Div")))


def test_a_cross_entropy_of_an_old_torch_is_not_said_to_be_nan_without_targets(analyzed):
    text = "Ubuntu 20.04, PyTorch 1.8.1, CUDA 11.1\n" + one_term(loss_cls=NAN)
    assert "empty-cross-entropy" not in fired(analyzed, text)


@pytest.mark.parametrize(("name", "has_targets"), [("loss_reg", True), ("loss_latent_reg", False)])
def test_a_regulariser_has_no_targets(analyzed, name, has_targets):
    assert ("data-regression-term" in fired(analyzed, one_term(**{name: NAN}))) is has_targets
