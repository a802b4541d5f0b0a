"""Verdicts and attempts in the output of a custom loop."""

import json

import pytest
from logs import write
from loops import LEVEL, NAN, analyze_rows, rows

import nanpost


def test_a_count_that_starts_again_after_a_command_is_a_new_attempt(result):
    def launch(lr):
        steps = "".join(f"Step {n}/30 - loss: {2.5 if n < 2 else NAN}\n" for n in range(1, 31))
        return f"$ python train.py --lr {lr}\n{steps}"

    found = result(launch(0.01) + launch(0.0001))
    assert (found["determinism"]["verdict"], found["settings"]["lr"]["value"]) == ("deterministic", 0.0001)


@pytest.mark.parametrize(("bad_rows", "verdict"), [(1, "diverged"), (2, "healthy"), (4, "diverged")])
def test_a_finite_loss_after_a_nan_gradient_shows_a_skipped_step(result, bad_rows, verdict):
    found = result(rows([2.0, 2.1] * 6, grad_norm=[1.5] * (12 - bad_rows) + [NAN] * bad_rows))
    assert found["verdict"] == verdict
    assert verdict == "diverged" or any("grad_norm" in note for note in found["notes"])


def test_a_short_log_whose_first_update_ruins_the_model(result):
    assert result(rows([1.7, 11.9, 12.3, 11.6, 11.8, 11.4, 11.5, 11.2], every=1))["verdict"] == "unstable"


def test_printed_tensors_that_turn_nan(result):
    assert (
        result("tensor(4.1, device='cuda:0')\n" + "tensor(nan, device='cuda:0')\n" * 4)["verdict"]
        == "diverged"
    )


@pytest.mark.parametrize(("peak_norm", "verdict"), [(60.0, "diverged"), (0.6, "healthy")])
def test_a_trained_model_that_climbs_away_from_its_start(result, peak_norm, verdict):
    losses = [1.3, 1.4, 2.4, 4.1, 7.0, 10.5, 12.0, *(11.5 - n / 12 for n in range(50))]
    norms = [0.5, 0.5, 0.6, *[peak_norm] * 4, *[0.6] * 50]
    assert result(rows(losses, grad_norm=norms))["verdict"] == verdict


def test_a_spike_in_the_first_rows_after_a_resume(result):
    later = [40.0, 300.0, 90.0, 9.0, *LEVEL]
    resumed = "".join(f"step {310 + 10 * n} loss {loss} lr 0.1\n" for n, loss in enumerate(later))
    found = result(f"{rows([0.9, *[0.4, 0.42] * 16], lr=[0.002] * 33)}Resuming from step_300.pt\n{resumed}")
    assert (found["verdict"], found["causes"][0]["id"]) == ("unstable", "lr-too-high")
    assert 300 <= found["onset"]["iteration"] <= 310


def test_logs_of_one_time_with_different_rates_are_two_attempts(tmp_path):
    def log(lr):
        stamped = (f"2025-01-02 03:04:05,100 INFO {row}\n" for row in rows([*LEVEL, NAN]).splitlines())
        return f"Namespace(lr={lr})\n{''.join(stamped)}".replace("loss 0.", f"loss {int(lr * 100)}.")

    found = nanpost.analyze(write(tmp_path, {"train_1.log": log(0.01), "train_2.log": log(0.02)})).to_dict()
    assert found["determinism"]["verdict"] == "deterministic"


@pytest.mark.parametrize(
    ("scale", "warnings", "verdict"), [(1.0, 3, "unstable"), (1.0, 1, "healthy"), (4096.0, 3, "healthy")]
)
def test_bad_gradients_are_routine_only_under_a_loss_scaler(result, scale, warnings, verdict):
    logged = rows(LEVEL, every=1, loss_scale=[scale] * len(LEVEL)).splitlines(keepends=True)
    for at in range(warnings):
        logged[10 + at] += "WARNING: gradient norm is nan, skipping the update\n"
    found = result("".join(logged))
    assert found["verdict"] == verdict
    assert any("routine" in note for note in found["notes"]) == (scale > 1)


@pytest.mark.parametrize(("final", "verdict"), [(2.0, "unstable"), (0.4, "healthy")])
def test_a_model_that_falls_back_to_what_its_first_rows_had_learned(result, final, verdict):
    losses = [9.0, 8.0, 7.0, 6.0, 4.0, *(3 * 0.95**n for n in range(80)), *[0.05] * 20, *[final] * 20]
    assert result(rows(losses))["verdict"] == verdict


def test_a_spike_is_over_at_a_row_that_is_low(result):
    found = result(rows([*LEVEL, 5e9, 0.5, 4e13, *LEVEL]))
    assert "was back at 0.5 by" in found["onset"]["description"]


def test_a_printed_table_of_data_is_no_failure(result):
    table = (
        "              north  south\nweight  oats    NaN     61\nheight  oats    1.1    NaN\nweight    NaN\n"
    )
    assert result(table)["verdict"] == "inconclusive"


@pytest.mark.parametrize(("last_warnings", "verdict"), [(0, "healthy"), (3, "diverged")])
def test_skipped_steps_are_a_failure_if_the_log_ends_in_them(result, last_warnings, verdict):
    warning = "WARNING: The grad norm is nan. Skipping the update.\n"
    found = result(f"{rows(LEVEL)}{warning * 40}step 330 loss 0.5\n{warning * last_warnings}")
    assert found["verdict"] == verdict
    assert last_warnings or any("the log has 40" in note for note in found["notes"])


def test_a_gradient_warning_after_a_step_number(result):
    warned = "".join(f"step {n}: non-finite gradient, skipping\n" for n in (11, 12, 13))
    first, rest = rows(LEVEL).split("\n", 1)
    assert result(f"Namespace(lr=0.1, bf16=True)\n{first}\n{warned}{rest}")["verdict"] == "unstable"


def test_nan_gradients_in_the_last_rows_are_not_routine_in_bfloat16(result):
    logged = rows([2.0, 2.1] * 6, grad_norm=[*[1.5] * 10, NAN, NAN])
    assert result(f"Namespace(lr=0.1, bf16=True)\n{logged}")["verdict"] == "diverged"


@pytest.mark.parametrize(
    ("check", "verdict"), [("n == n", "diverged"), ("n == n // 8 * 8", "crashed"), ("path, path", "crashed")]
)
def test_only_a_value_compared_with_itself_is_a_test_for_nan(result, check, verdict):
    frame = f'Traceback (most recent call last):\n  File "t.py", line 3, in f\n    assert {check}\n'
    assert result(f"{rows(LEVEL)}{frame}AssertionError\n")["verdict"] == verdict


@pytest.mark.parametrize(
    ("error", "verdict"), [("KeyboardInterrupt", "unstable"), ("OSError: full", "crashed")]
)
def test_ctrl_c_does_not_hide_a_spike(result, error, verdict):
    assert result(f"{rows([*LEVEL, 900.0, 4000.0, 70.0, *LEVEL])}{error}\n")["verdict"] == verdict


def test_a_spike_from_nearly_zero_that_ends_small_has_recovered(result):
    losses = [*[2e-7, 2.1e-7] * 20, 15.0, 3.0, 0.2, *[0.002, 0.0021] * 20]
    assert result(rows(losses))["verdict"] == "unstable"


@pytest.mark.parametrize(("second_length", "attempts"), [(30, 1), (90, 2)])
def test_passes_of_different_lengths_are_separate_trainings(result, second_length, attempts):
    logged = (
        f"Iteration {n}/{end} loss: {3 / (done + n)}\n"
        for done, end in ((0, 30), (30, second_length))
        for n in range(1, end + 1)
    )
    assert result("".join(logged))["attempt"] == attempts


def test_the_results_of_a_search_are_no_loss(result):
    tried = "".join(f"lr 1e-07 reg {3.0**n} train accuracy: 0.{20 + n}\n" for n in range(12))
    assert result(f"loss: 2.31\n{tried}")["verdict"] == "inconclusive"


def test_a_cost_after_a_bare_step(result):
    logged = "".join(
        f"{n} Cost: {cost}\nPrediction:\n" for n, cost in enumerate([9.0, 4.0, 2.0, 1.0, NAN, NAN])
    )
    assert result(logged)["failure"]["latest"] == 4


@pytest.mark.parametrize(("rows_each", "verdict"), [(1, "inconclusive"), (5, "diverged")])
def test_trials_at_several_rates_are_no_curve(result, rows_each, verdict):
    tried = {0.0001: 0.5, 0.001: 0.3, 0.01: 0.4, 0.1: 9e6}
    logged = (
        f"lr={lr}, loss: {loss * (1 + n / 50)}\n" for lr, loss in tried.items() for n in range(rows_each)
    )
    assert result("".join(logged))["verdict"] == verdict


def test_folds_without_a_counter_are_separate_trainings(result):
    fold = "".join(f"Train loss: {2.3 * 0.8**n:.4f}\n" for n in range(25))
    found = result("".join(f"--- Fold {n} ---\n{fold}" for n in (1, 2, 3)))
    assert (found["verdict"], found["attempt"]) == ("healthy", 3)


def test_a_log_may_begin_with_a_printed_array(result):
    assert result(f"[[0.1 0.2]\n [0.3 0.4]]\n{rows([*LEVEL, NAN])}")["verdict"] == "diverged"


def test_a_log_may_begin_with_its_config_in_json(result):
    config = '{\n  "batch_size": 1,\n  "lr": 0.003\n}\n'
    assert result(config + rows([*LEVEL, NAN]))["verdict"] == "diverged"


def test_training_rows_without_a_header_that_end_in_nan(result):
    cells = [1.5, 1.4, 1.3, NAN, NAN, NAN]
    table = "".join(f"| TRAIN| 2| {100 * n}| {cell}| 0.001|\n" for n, cell in enumerate(cells, 1))
    assert result(f"Epoch 1 train_loss 1.6\n{table}")["verdict"] == "diverged"


def test_a_chinese_question_is_no_header_of_a_table(tmp_path):
    rows = [
        f"Iteration {n}00: loss = {1 / n if n < 6 else 'nan'},{2.5 if n < 6 else 'nan'}" for n in range(1, 9)
    ]
    assert (
        analyze_rows(tmp_path, ["训练出现 nan,换了 train 函数,这是为什么\uff1f", "", *rows]).verdict
        == "diverged"
    )


@pytest.mark.parametrize("tag", [lambda n: f"1.1 {'it/s' if n < 24 else 's/it'}", lambda n: f"S{n // 10}"])
def test_a_unit_or_a_stage_before_the_loss_is_no_part_of_its_name(tmp_path, tag):
    rows = [
        f"step {n}0 {tag(n)} loss: {2 / n**0.3 if n < 24 else 10.0 ** (n - 23):.3f}" for n in range(1, 30)
    ]
    assert analyze_rows(tmp_path, rows).verdict == "diverged"


@pytest.mark.parametrize("names", [("D1 loss", "D2 loss"), ("gen/adv loss", "disc/adv loss")])
def test_two_losses_that_differ_only_in_a_short_prefix(tmp_path, names):
    rows = [f"step {n} {names[0]}: {1 / n:.3f} {names[1]}: {0.5 if n < 20 else 'nan'}" for n in range(1, 24)]
    assert analyze_rows(tmp_path, rows).first_nonfinite == names[1:]


@pytest.mark.parametrize(
    ("name", "ending", "verdict"),
    [
        ("Ltr", ["nan", "nan"], "diverged"),
        ("Lowerbound", ["-3.1e+12", "-8.4e+29"], "diverged"),
        ("Ltr", ["0.21", "0.20"], "inconclusive"),
        ("SNR", ["inf", "inf"], "inconclusive"),
    ],
)
def test_the_first_value_of_a_row_stands_for_the_loss_if_it_runs_away(tmp_path, name, ending, verdict):
    lines = [f"Epoch: {n} {name}: {x} time: 1.5" for n, x in enumerate(["0.9", "0.5", "0.3", *ending], 1)]
    assert analyze_rows(tmp_path, lines).verdict == verdict


def test_rows_of_nan_under_a_header_that_is_not_shown(tmp_path):
    lines = [f"    2/49   {n}0/880       nan       nan       nan      4.1{n}    0.09" for n in range(3, 7)]
    assert analyze_rows(tmp_path, lines).verdict == "diverged"


def test_numbered_terms_keep_their_names(tmp_path):
    row = "Iteration {0}0 / 900\n  Style 1 loss: {1}\n  Style 2 loss: {2}"
    lines = [row.format(n, 9 / n, 4 / n if n < 5 else NAN) for n in range(1, 7)]
    assert analyze_rows(tmp_path, lines).first_nonfinite == ("Style 2 loss",)


@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        ("Epoch 1 Loss: 0.9\nEpoch 2 Loss: 0.7\nEpoch 3 Loss: 0.6\n", "healthy"),
        ("Test loss: 0.4\n", "crashed"),
    ],
)
def test_a_notebook_that_trains_again_after_an_error(tmp_path, later, verdict):
    error = {"traceback": ["Traceback (most recent call last)", "OSError: disk is full"]}
    cells = [{"source": "train(net)", "outputs": [output]} for output in (error, {"text": later})]
    assert analyze_rows(tmp_path, [json.dumps({"cells": cells})], "run.ipynb").verdict == verdict


@pytest.mark.parametrize(("code", "verdict"), [("%run go.py", "healthy"), ("show(history)", "crashed")])
def test_rows_from_a_later_cell_whose_code_does_not_say_that_it_trains(tmp_path, code, verdict):
    error = {"traceback": ["Traceback (most recent call last)", "OSError: disk is full"]}
    later = {"text": "".join(f"epoch {n} loss {1 / n}\n" for n in range(6, 12))}
    cells = [{"source": "train(net)", "outputs": [error]}, {"source": code, "outputs": [later]}]
    assert analyze_rows(tmp_path, [json.dumps({"cells": cells})], "run.ipynb").verdict == verdict


def test_a_term_is_found_by_its_sum_when_the_total_has_a_later_row(tmp_path):
    parts = [(1 + n * 7 % 11 / 10, float("nan") if n == 250 else 1 + n * 5 % 13 / 10) for n in range(300)]
    rows = [f"step {n} loss={a + b:.4f} alpha={a:.4f} omega={b:.4f}" for n, (a, b) in enumerate(parts)]
    assert analyze_rows(tmp_path, [*rows, "step 300 loss=3.1"]).first_nonfinite == ("omega",)


@pytest.mark.parametrize("prefix", ["", "2025-03-01 10:00:00,120 INFO [app/Main] trainer.report : "])
@pytest.mark.parametrize(("fails", "verdict"), [(False, "healthy"), (True, "diverged")])
def test_nan_that_fills_the_column_which_a_row_does_not_measure(tmp_path, prefix, fails, verdict):
    rows = ["Step\tTrain loss\tValid loss"]
    for n in range(1, 13):
        loss = "nan" if fails and n > 8 else f"{3 / n:.3f}"
        rows.append(f"{n}00\t{loss}\tnan" if n % 3 else f"{n}00\tnan\t{loss}")
    result = analyze_rows(tmp_path, [prefix + row for row in rows])
    assert result.verdict == verdict
    assert result.failure.earliest == 801 if fails else "only fills a column" in result.notes[0]


def test_a_validation_loss_that_fails_among_fillers_is_not_a_training_loss(tmp_path):
    rows = [f"{n},{3 / n},nan" if n % 3 else f"{n},nan,{3 / n if n < 9 else 'nan'}" for n in range(1, 17)]
    result = analyze_rows(tmp_path, ["step,train_loss,val_loss", *rows], "history.csv")
    assert (result.verdict, result.first_nonfinite, result.failure.latest) == ("diverged", ("val_loss",), 9)


def test_a_table_of_an_evaluator_does_not_hide_the_failure_before_it(tmp_path):
    rows = [f"step {n}00 loss {2 / n if n < 6 else 'nan'}" for n in range(1, 9)]
    table = ["Step  loss", *(f"{n}     0.{n}5" for n in range(1, 12))]
    rows += [f"2025-03-01 10:00:00,120 INFO app.evaluator: {line}" for line in table]
    assert analyze_rows(tmp_path, rows).verdict == "diverged"


def test_a_term_that_a_tracker_logs_too_is_named_once(tmp_path):
    values = list(enumerate([0.5, 0.4, 0.45, 0.4, "nan"]))
    (tmp_path / "metrics.csv").write_text("step,train/box_loss\n" + "".join(f"{n},{x}\n" for n, x in values))
    assert analyze_rows(tmp_path, [f"step {n} box_loss {x}" for n, x in values]).first_nonfinite == (
        "box_loss",
    )


def test_a_bar_labelled_epochs_counts_epochs(tmp_path):
    rows = [
        f"epochs:  10%|#    | {n}/40 [01:00<09:00, 9.1s/it, loss={x}]" for n, x in enumerate([3, 2, "nan"], 4)
    ]
    result = analyze_rows(tmp_path, rows)
    assert (result.to_dict()["unit"], result.failure.latest) == ("epoch", 6)


def test_a_full_bar_is_not_the_rest_of_the_row_above_it(tmp_path):
    rows = []
    for x in ("0.4512", "0.3120", "nan", "nan"):
        rows += ["100%|#####| 900/900 [03:00<00:00,  5.00it/s]", "Done"]
        rows.append(" | ".join(f"{name}_loss : {x}" for name in ("proposal", "objectness", "box", "class")))
    assert len(analyze_rows(tmp_path, rows).first_nonfinite) == 4


def test_a_message_of_detectron2_that_was_retyped(tmp_path):
    assert analyze_rows(tmp_path, ["Loss became infinite or NaN at iteration 41"]).failure.iteration == 41


def test_the_record_command_sets_variables_before_nanpost(tmp_path):
    result = analyze_rows(tmp_path, ["OMP_NUM_THREADS=1 python train.py --seed 1", "Loss is nan, stopping"])
    assert result.next_command == "OMP_NUM_THREADS=1 nanpost record --stop -- python train.py --seed 1"


@pytest.mark.parametrize(
    "names", [("loss_total_variation", "loss_depth"), ("a_total_loss", "a_total_kl_loss")]
)
def test_a_term_with_total_in_its_name_is_still_a_first_bad_loss(tmp_path, names):
    rows = [f"step {n} " + " ".join(f"{name} {x}" for name in names) for n, x in enumerate([0.5, 0.4, "nan"])]
    assert analyze_rows(tmp_path, rows).first_nonfinite == names


def test_a_retyped_step_at_the_end_of_the_file_does_not_overrule_the_rows(tmp_path):
    rows = [
        f"[03/01 10:00:00] d2.utils.events INFO:  eta: 0:10:11  iter: {n}  total_loss: 1.4"
        for n in (4079, 4099)
    ]
    failure = analyze_rows(tmp_path, [*rows, "Loss became infinite or NaN at iteration 41"]).failure
    assert (failure.earliest, failure.latest) == (4100, 4119)


@pytest.mark.parametrize("sign", ["", "-"])
def test_a_number_in_a_config_that_is_too_long_to_print(tmp_path, sign):
    config = [
        "01/02 10:00:00 - mmengine - INFO - Config:",
        f"optim_wrapper = dict(type={sign}0x{'f' * 5000})",
    ]
    row = "01/02 10:00:01 - mmengine - INFO - Epoch(train) [1][50/900]  lr: 1e-3  loss: nan"
    assert analyze_rows(tmp_path, [*config, row]).verdict == "diverged"


@pytest.mark.parametrize("first_of_second", [10, 100], ids=["again", "resumed"])
def test_the_rows_between_two_stated_failures_belong_to_the_second(result, first_of_second):
    def launch(first, failed):
        shown = "".join(f"step {step} loss {2 - step / 1000}\n" for step in range(first, failed, 10))
        return f"{shown}RuntimeError: loss is nan at step {failed}\n"

    found = result(launch(10, 95) + launch(first_of_second, 243))
    assert [attempt["verdict"] for attempt in found["attempts"]] == ["diverged", "diverged"]
    assert (found["failure"]["iteration"], found["onset"]["shape"]) == (243, "sudden")


def test_a_first_mean_that_holds_a_part_of_the_rise(result):
    losses = [15.2, 58, 66, 71, 69, 64, 67, 70, 63, 61, 65, 60, 58, 59]
    text = "".join(
        f"{5 * n}%|##| {5 * n}/100 [00:01<00:01, 9.1it/s]"
        f"{{'loss': {loss}, 'learning_rate': 5e-05, 'epoch': {n / 20}}}\n"
        for n, loss in enumerate(losses, 1)
    )
    assert result(text)["verdict"] == "unstable"


def test_a_huge_first_loss_counts_although_the_explosion_is_logged_for_long(result):
    losses = [9e4, 2e6, 5e11, 1e23, *(1e30 * 0.9**n for n in range(40))]
    assert result(rows(losses, every=1))["causes"][0]["id"] == "bad-init"


@pytest.mark.parametrize(("second_start", "launches"), [(10.8, 2), (3.2, 1)])
def test_a_second_pass_that_begins_untrained_is_a_new_launch(result, second_start, launches):
    def one_pass(start):
        return "".join(
            f"step:{n}/40 train_loss:{3 + (start - 3) * 0.8 ** (n - 1):.4f}\n" for n in range(1, 41)
        )

    found = result(one_pass(10.9) + one_pass(second_start))
    assert (found["verdict"], len(found["attempts"])) == ("healthy", launches)


def test_a_collapse_at_the_second_pass_is_no_new_launch(result):
    first = "".join(f"step {n}/40 loss {0.3 + 2 * 0.8 ** (n - 1):.4f}\n" for n in range(1, 41))
    second = "".join(f"step {n}/40 loss {2.3 + n % 3 / 1000}\n" for n in range(1, 41))
    found = result(first + second)
    assert (found["verdict"], len(found["attempts"])) == ("unstable", 1)


def test_rows_under_an_evaluations_header_are_not_training_rows(result):
    text = "".join(
        f"  Epoch    lr  seg_loss\n   {n}/50  0.01  {loss}: 100%|##| 80/80 [00:09<00:00,  8.1it/s]\n"
        f"  Epoch  images  mAP\n   {n}/50     500  0.4: 100%|##| 10/10 [00:01<00:00,  8.1it/s]\n"
        for n, loss in enumerate([1.33, 1.26, 1.21, NAN], 1)
    )
    failure = result(text)["failure"]
    assert (failure["earliest"], failure["latest"]) == (241, 320)


def test_a_term_that_is_nan_until_it_is_switched_on(result):
    assert result(rows(LEVEL, train_contrastive=[NAN] * 12 + LEVEL[12:]))["verdict"] == "healthy"


def test_the_amp_switch_of_mmengine_without_its_config(result):
    text = "python tools/train.py configs/net.py --amp\n" + "".join(
        f"04/06 09:20:36 - mmengine - INFO - Iter(train) [ {50 * n}/15000]  lr: 5.1e-04  loss: {loss}\n"
        for n, loss in enumerate([*LEVEL, NAN], 1)
    )
    assert result(text)["causes"][0]["id"] == "mixed-precision"
