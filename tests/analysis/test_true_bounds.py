"""Whatever part of a log is shown, and however often it logs, the bounds hold the true step."""

import random

import pytest
from logs import write
from loops import analyze_rows

import nanpost

EPOCH = 1000
FORMS = {
    "step": lambda step, loss: f"step {step} | loss {loss}",
    "epoch and index": lambda step, loss: (
        f"Epoch [{(step - 1) // EPOCH + 1}/90], Step [{(step - 1) % EPOCH + 1}/{EPOCH}], Loss: {loss}"
    ),
    "epoch and global step": lambda step, loss: f"epoch {step // EPOCH} global_step {step} loss={loss}",
    "JSON": lambda step, loss: f'{{"iteration": {step}, "loss": {loss.replace("nan", "NaN")}}}',
}
STOPS = "Loss is nan, stopping training"


def analyze(tmp_path, lines):
    (tmp_path / "out.log").write_text("".join(f"{line}\n" for line in lines))
    return nanpost.analyze(tmp_path / "out.log")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ending", ["rows", "error"])
def test_bounds_hold_the_true_step(tmp_path, form, ending):
    rng = random.Random(f"{form} {ending}")
    for _ in range(60):
        period = rng.choice([1, 2, 5, 7, 10, 25, 50, 100, 250, 500])
        true_step = rng.randint(1, 40 * period)
        end = true_step + 6 * period if ending == "rows" else true_step - 1
        counted = (lambda s: (s - 1) % EPOCH + 1) if form == "epoch and index" else (lambda s: s)
        steps = [step for step in range(1, end + 1) if counted(step) % period == 0]
        cut = rng.choice([0, rng.randint(0, len(steps)), len(steps) - 1, len(steps) - 2])
        shown = steps[max(min(cut, len(steps) - 1), 0) :]
        rows = [FORMS[form](s, "nan" if s >= true_step else f"{rng.uniform(2, 2.2):.4f}") for s in shown]
        result = analyze(tmp_path, rows + [STOPS] * (ending == "error"))
        failure, story = result.failure, (period, true_step, shown[:3], shown[-1:])
        assert failure.earliest is None or failure.earliest <= true_step, story
        assert failure.latest is None or true_step <= failure.latest, story
        if result.onset.shape == "bad from the start":
            assert true_step <= max(period, 2), story


def test_one_row_before_an_error_gives_no_exact_step(tmp_path):
    failure = analyze(tmp_path, ["step 1100 loss 1.44", STOPS]).failure
    assert (failure.earliest, failure.iteration) == (1101, 1150)
    assert failure.latest >= 2200 and "assumes" in failure.reasoning


def test_a_resume_does_not_start_at_zero(tmp_path):
    rows = [f"iter {step}: loss nan, time 14.3ms" for step in range(300, 400, 10)]
    result = analyze(tmp_path, ["Resuming training from out", *rows])
    assert (result.failure.earliest, result.failure.iteration, result.failure.latest) == (290, 300, 300)
    assert "resume" in result.onset.description


@pytest.mark.parametrize(
    "rows",
    [
        ["loss: nan lr: 0.01"] * 3,
        ["step 360 loss nan"],
        ["step 0 loss 2.5", "step 100 loss nan", "step 200 loss nan"],
        [f"Epoch 7 batch {n} loss nan" for n in (0, 10, 20)],
        ["{'loss': 0.0, 'grad_norm': nan, 'learning_rate': 8e-06, 'epoch': 0.3}"],
    ],
)
def test_bad_from_the_start_needs_proof(tmp_path, rows):
    assert analyze(tmp_path, rows).onset.shape == "unknown"


def test_a_count_from_one_has_no_step_zero(tmp_path):
    result = analyze(tmp_path, [f"step {n} - loss nan - moving ave loss nan" for n in (1, 2, 3)])
    assert (result.failure.earliest, result.failure.latest, result.first_nonfinite) == (1, 1, ("loss",))
    assert result.onset.shape == "bad from the start"


def test_the_last_drawing_of_a_rich_bar_only_bounds_the_step(tmp_path):
    bar = "Epoch 3/3  " + "\u2501" * 16 + " 50/50 0:00:00 \u2022 0:00:00 224.57it/s v_num: 0.000"
    result = analyze(tmp_path, ["GPU available: False, used: False", bar, " " * 63 + "train_loss: nan"])
    assert (result.failure.earliest, result.failure.latest, result.onset.shape) == (None, 200, "unknown")


def test_a_step_in_a_message_counts_as_the_rows_do(tmp_path):
    rows = [f"Epoch [3/9], Step [{n}/100], Loss: 1.2{n}" for n in (10, 20, 30)]
    assert analyze(tmp_path, [*rows, "Loss is nan at step 34, stopping"]).failure.iteration == 234


def test_a_count_and_its_length_may_be_parted_by_a_comma(tmp_path):
    rows = [f"[0,49][{batch},80] loss: {'nan' if batch > 13 else 0.9}" for batch in range(10, 17)]
    (tmp_path / "log.txt").write_text("\n".join(rows) + "\n")
    assert nanpost.analyze(tmp_path).failure.iteration == 14


def epochs_with(message, after):
    rows = [
        f"Epoch [{e}/3], Step [{s}/50], Loss: {2 - e / 4 + s / 999:.4f}"
        for e in (1, 2, 3)
        for s in range(10, 51, 10)
    ]
    return [*rows[:after], message, *rows[after:]]


@pytest.mark.parametrize(("batch", "bounds"), [(23, (73, 73)), (44, (71, 80))])
def test_a_batch_in_a_message_counts_if_the_rows_agree(tmp_path, batch, bounds):
    failure = analyze(tmp_path, epochs_with(f"NaN loss in epoch 2, batch {batch}, skipped", 7)).failure
    assert (failure.earliest, failure.latest) == bounds


@pytest.mark.parametrize("message", ["NaN loss (lr=0.1, batch=23)", "NaN loss in micro-batch 23, skipped"])
def test_a_number_that_is_not_the_count_of_a_batch(tmp_path, message):
    failure = analyze(tmp_path, epochs_with(message, 7)).failure
    assert (failure.earliest, failure.latest) == (71, 80)


def test_a_message_above_the_first_row_came_before_it(tmp_path):
    assert analyze(tmp_path, epochs_with("NaN loss, skipped", 0)).failure.latest == 10


def test_the_first_nan_loss_counts_although_the_scale_collapsed_later(tmp_path):
    rows = (
        f"step {n} loss {'inf' if n == 30 else 2 - n / 200} loss_scale {2.0 ** min(12, 92 - n)}"
        for n in range(110)
    )
    result = analyze(tmp_path, rows)
    assert (result.verdict, result.failure.iteration) == ("diverged", 30)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("length", [101, 113, 119, 120])
def test_an_epoch_whose_length_is_not_stated(tmp_path, length, first):
    failure_at = 6 * length + 47
    lines = [
        f"Epoch {epoch + 1} Batch {batch} Loss {1 + 1 / (step + 1) if step < failure_at else 'nan'}"
        for epoch in range(8)
        for batch in range(20 * first, length + first, 20)
        if (step := epoch * length + batch) >= 0
    ]
    (tmp_path / "log.txt").write_text("\n".join(lines) + "\n")
    failure = nanpost.analyze(tmp_path).failure
    assert failure.earliest <= failure_at <= failure.latest
    assert failure.epoch == 7


@pytest.mark.parametrize(("batch", "unit", "truth"), [(200, "iteration", 6 * 350 + 90), (0, "epoch", 7)])
def test_the_same_batch_in_every_row(tmp_path, batch, unit, truth):
    lines = [f"Epoch {n} Batch {batch} Loss {1 / n if n < 7 else 'nan'}\n" for n in range(1, 9)]
    (tmp_path / "log.txt").write_text("".join(lines))
    result = nanpost.analyze(tmp_path)
    assert result.judged.attempt.unit == unit
    assert result.failure.earliest <= truth <= result.failure.latest


def test_one_row_and_a_stated_logging_period(tmp_path):
    rows = ["Namespace(lr=0.01, epochs=2, log_every=1)", "step 40 loss=2.5", "Loss is nan, stopping training"]
    assert analyze_rows(tmp_path, rows).failure.latest == 41


def test_the_row_after_the_last_of_an_epoch_is_in_the_next_epoch(tmp_path):
    rows = [
        f"01/02 10:00:00 - mmengine - INFO - Epoch(train) [{epoch}][{n}/190]  lr: 1e-3  loss: 1.{n}"
        for epoch in (1, 2)
        for n in (50, 100, 150)
    ]
    failure = analyze_rows(tmp_path, [*rows, "AssertionError: loss become infinite or NaN!"]).failure
    assert (failure.earliest, failure.latest) == (341, 430)


def test_a_row_that_reads_like_a_message_does_not_give_the_exact_step(tmp_path):
    lines = [f"step {10 * n}: {'nan' if n > 6 else f'{3 / n:.3f}'} loss, 0.5 acc" for n in range(1, 10)]
    failure = analyze_rows(tmp_path, lines).failure
    assert (failure.earliest, failure.latest) == (61, 70)


@pytest.mark.parametrize("bad", ["nan", "inf"])
def test_epochs_out_of_a_total_with_a_bar_after_the_cells(result, bad):
    text = "".join(
        f"\n     Epoch        lr  iou_loss  cls_loss\n"
        f"      {epoch}/49      0.01  {value:>8}     1.204: 100%|##########| 80/80 [00:09<00:00,  8.12it/s]\n"
        for epoch, value in enumerate([1.31, 1.22, 1.17, bad, bad])
    )
    found = result(text)
    assert (found["failure"]["earliest"], found["failure"]["latest"]) == (241, 320)
    assert found["first_nonfinite"] == ["iou_loss"]


def test_a_table_whose_step_is_not_its_first_column(result):
    text = "acc           epoch         loss          step          step_time\n" + "".join(
        f"{0.5 + n / 100:<14.10f}{n * 0.37:<14.10f}{loss:<14.10f}{n * 300:<14}0.7351310678\n"
        for n, loss in enumerate([2.1, 1.7, 1.5, 1.4, float("nan"), float("nan")])
    )
    failure = result(text)["failure"]
    assert (failure["earliest"], failure["latest"]) == (901, 1200)


def test_a_step_that_is_printed_behind_a_bar(result):
    text = "".join(
        f"  {n}%|#   | {n * 500}/50000 [15:05<20:29:07,  2.68it/s]"
        f"train iter {n * 500}\nloss: {loss}\nlr: 0.001\n"
        for n, loss in enumerate([6.1, 4.7, 4.2, "nan", "nan"])
    )
    failure = result(text)["failure"]
    assert (failure["earliest"], failure["latest"]) == (1001, 1500)


def test_an_error_comes_after_the_last_row_of_a_file_that_is_ahead_of_the_console(tmp_path):
    console = "".join(f"step {step} loss {2 - step / 1000}\n" for step in (100, 200, 300))
    console += "RuntimeError: Function 'PowBackward0' returned nan values in its 0th output.\n"
    table = "step,loss\n" + "".join(f"{step},{2 - step / 1000}\n" for step in range(10, 371, 10))
    failure = nanpost.analyze(write(tmp_path, {"train.log": console, "metrics.csv": table})).failure
    assert (failure.earliest, failure.latest) == (371, 380)
