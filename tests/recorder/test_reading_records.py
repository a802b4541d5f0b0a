"""How `analyze`, `issue` and `scan` read a record. `version_1/` holds one that every release must read."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import nanpost
from nanpost import plugins
from nanpost.cli import main
from nanpost.outputs.interface import Style

SAMPLE = Path(__file__).parent / "version_1" / "rank0.nanpost.jsonl"
LINES = SAMPLE.read_text().splitlines(keepends=True)
LOG = "".join(f"step {step} loss {'nan' if step > 12 else 0.5}\n" for step in range(1, 17))


def put(folder, text=None, name=SAMPLE.name):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("".join(LINES) if text is None else text)
    return folder


def report(form, path):
    return " ".join(plugins.report(form)(nanpost.analyze(path), Style()).split())


def of_clean_steps(count, *others):
    steps = ({"kind": "step", "step": step, "loss": 0.5} for step in range(count))
    entries = [{"format": "nanpost-record", "version": 1, "command": "python train.py"}, *steps, *others]
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def test_an_error_of_the_gpu_is_dated_by_the_record_and_not_by_the_console(tmp_path):
    console = "".join(f"step {step} loss 0.5\n" for step in (5, 10, 15))
    console += "Loss.cu:94: operator(): block: [0,0,0], thread: [3,0,0] "
    console += "Assertion `input_val >= zero && input_val <= one` failed.\n"
    put(tmp_path, console, "console.log")
    result = nanpost.analyze(put(tmp_path, of_clean_steps(18, {"kind": "limit", "topic": "device"})))
    assert (result.failure.earliest, result.failure.latest) == (18, 18)
    assert ("on the CPU" in result.next_step, result.next_command) == (True, "")


def test_the_steps_before_a_cuda_graph_do_not_make_a_run_healthy(tmp_path):
    put(tmp_path, of_clean_steps(3, {"kind": "limit", "topic": "graph"}))
    assert nanpost.analyze(tmp_path).to_dict()["verdict"] == "inconclusive"
    assert "CUDA graph" in report("text", tmp_path)
    assert nanpost.analyze(put(tmp_path, LOG, "console.log")).failure.iteration == 13


def test_version_1():
    result = nanpost.analyze(SAMPLE).to_dict()
    assert {key: result["origin"][key] for key in ("step", "phase", "rank", "module", "op", "source")} == {
        "step": 12,
        "phase": "forward",
        "rank": 0,
        "module": "region",
        "op": "log",
        "source": {"file": "train.py", "line": 7},
    }
    assert result["origin"]["samples"] == [{"index": 51, "name": "img_51.jpg", "row": 3}]
    assert (result["verdict"], result["failure"]["iteration"]) == ("diverged", 12)
    assert result["causes"][0]["evidence"][0]["grade"] == "measured"


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_every_report_shows_the_origin_before_the_cause(form):
    text = report(form, SAMPLE)
    marks = [
        "Origin",
        "train.py:7",
        "img_51.jpg",
        "Without that sample: finite.",
        "high confidence, measured",
    ]
    assert [text.index(mark) for mark in marks] == sorted(text.index(mark) for mark in marks)
    assert ("largest output" in text) == (form != "text")


@pytest.mark.parametrize("layout", ["inside", "beside", "named"])
def test_a_record_is_part_of_its_run(tmp_path, layout):
    run = put(tmp_path / "job" / "output", LOG, "log.txt")
    record = put(
        {"inside": run / "any-name", "beside": run.parent / "nanpost-record"}.get(layout, tmp_path / "r")
    )
    result = nanpost.analyze(*([run, record] if layout == "named" else [run.parent]))
    assert (len(result.attempts), result.origin.step, result.failure.iteration) == (1, 12, 12)


def test_a_measurement_outranks_the_log(tmp_path):
    losses = [*[0.5] * 8, 9, 80, 4000, 1e9, "nan"]
    put(
        put(tmp_path),
        "".join(f"step {i} loss {loss} lr 30\n" for i, loss in enumerate(losses)),
        "console.log",
    )
    result = nanpost.analyze(tmp_path)
    assert (result.causes[0].id, result.causes[0].confidence) == ("bad-data", "high")
    assert "lr-too-high" not in [cause.id for cause in result.causes]


def test_steps_of_a_resumed_run_are_also_given_as_the_log_counts_them(tmp_path):
    log = "[05/01 10:00:00 d2.engine.train_loop]: Starting training from iteration 5000\n"
    result = nanpost.analyze(put(put(tmp_path), log, "console.log"))
    assert (result.origin.step, result.failure.iteration) == (12, 5012)


@pytest.mark.parametrize(
    ("flag", "said", "logged"),
    [
        ("--resume_from_checkpoint out/checkpoint-45", "", [50]),
        ("", "  Continuing training from global step 45\n", [50, 55]),
        ("", "", [50, 55]),
    ],
)
def test_a_resumed_trainer_that_counts_from_1(tmp_path, flag, said, logged):
    header = json.loads(LINES[0]) | {"command": f"python train.py {flag}"}
    rows = [
        f"{{'loss': 0.5, 'grad_norm': 1.0, 'learning_rate': 1e-05, 'epoch': {step / 100}}}\n"
        f" {step}%|█████     | {step}/100 [00:01<00:01, 50.00it/s]\n"
        for step in logged
    ]
    put(put(tmp_path, json.dumps(header) + "\n" + "".join(LINES[1:])), said + "".join(rows), "console.log")
    result = nanpost.analyze(tmp_path)
    assert (result.origin.step, result.failure.iteration) == (12, 58)


def test_a_command_that_trains_twice_has_two_attempts(tmp_path):
    header = json.loads(LINES[0])
    earlier = json.dumps(header | {"started": header["started"] - 60}) + "\n" + "".join(LINES[1:12])
    put(put(tmp_path, earlier), name="rank0-2.nanpost.jsonl")
    assert [attempt.verdict for attempt in nanpost.analyze(tmp_path).attempts] == ["healthy", "diverged"]


def test_scan_and_issue_read_it_and_the_batch_stays_out(tmp_path):
    for name in ("a", "b"):
        put(
            put(tmp_path / "runs" / name / "nanpost-record"),
            "step 1 loss PRIVATE",
            "rank0-step12.nanpost-batch",
        )
    scanned = CliRunner().invoke(main, ["scan", str(tmp_path / "runs"), "--format", "json", "--no-cache"])
    assert scanned.stdout.count('"bad-data"') >= 2, scanned.output
    CliRunner().invoke(main, ["issue", str(tmp_path / "runs/a"), "-o", str(tmp_path / "bundle")])
    bundle = {file.name: file.read_bytes() for file in (tmp_path / "bundle").iterdir()}
    assert set(bundle) <= {"issue.md", "report.html", "chart.png"}
    assert b"img_51.jpg" in bundle["issue.md"]
    assert not any(b"PRIVATE" in content for content in bundle.values())


def test_names_in_a_record_stay_text_and_are_masked(tmp_path):
    put(tmp_path, "".join(LINES).replace("img_51.jpg", "/home/jdoe/<script>.jpg").replace("region", "<i>r`"))
    page = report("html", tmp_path)
    assert not any(text in page for text in ("jdoe", "<script>", "<i>r"))


def test_a_torn_last_line_loses_nothing_else(tmp_path):
    result = nanpost.analyze(put(tmp_path, "".join(LINES[:10]) + LINES[10][:25]))
    assert (result.verdict, result.judged.end) == ("healthy", 7)


@pytest.mark.parametrize(
    "line",
    ["{", "[]", '{"kind":"step","step":-1}', '{"kind":"origin","step":3,"phase":"?"}', '{"kind":"lasting"}'],
)
def test_a_damaged_line_is_reported_and_the_rest_is_read(tmp_path, line):
    result = nanpost.analyze(put(tmp_path, "".join([*LINES[:5], line + "\n", *LINES[5:]])))
    assert result.origin.step == 12
    assert "damaged" in " ".join(result.notes)


def test_a_newer_version_is_refused_and_unknown_entries_are_not(tmp_path):
    assert nanpost.analyze(put(tmp_path, "".join(LINES) + '{"kind":"new"}\n')).notes == ()
    put(tmp_path, "".join(LINES).replace('"version":1', '"version":2'))
    with pytest.raises(nanpost.NanpostError, match="newer nanpost"):
        nanpost.analyze(tmp_path / SAMPLE.name)


def test_without_a_cause_analyze_prints_the_record_command(tmp_path):
    command = "torchrun --nproc-per-node 2 train.py --data /data/set " + "--flag value " * 20 + "--last"
    result = nanpost.analyze(put(tmp_path, f"$ {command}\n{LOG}", "log.txt"))
    assert result.next_command == f"nanpost record --stop -- {command}"
    assert f"Run {result.next_command}" in report("text", tmp_path).replace(" \\", "")


def test_that_command_resumes_from_the_last_clean_checkpoint(tmp_path):
    torch, tensors = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    losses = [*[2.0] * 8, float("nan")]
    rows = [
        {"loss": loss, "learning_rate": 1e-5, "epoch": i / 10, "step": 10 * i}
        for i, loss in enumerate(losses, 1)
    ]
    put(tmp_path, "$ python run.py --output_dir . --do_train\n", "log.txt")
    put(tmp_path, json.dumps({"global_step": 90, "log_history": rows}), "trainer_state.json")
    for step, value in ((50, 1.0), (90, float("nan"))):
        saved = put(tmp_path / f"checkpoint-{step}", "{}", "config.json")
        tensors.save_file({"weight": torch.full((4, 4), value)}, saved / "model.safetensors")
    shutil.copy(tmp_path / "trainer_state.json", tmp_path / "checkpoint-90")
    command = nanpost.analyze(tmp_path).next_command
    assert command.endswith(
        f"run.py --output_dir . --do_train --resume_from_checkpoint {tmp_path}/checkpoint-50"
    )
