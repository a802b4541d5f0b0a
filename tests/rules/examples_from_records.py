"""Small records, each of which fires the rules that name it."""

import json

FAILS = {"change": "none", "finite": False}
SAMPLE = [{"index": 7, "name": None, "row": 1}]
LINE = {"file": "train.py", "line": 9, "function": "forward", "text": "y = x.log()"}


def record(step=20, phase="forward", op="log", replays=(), samples=(), **facts):
    origin = {"kind": "origin", "step": step, "phase": phase, "op": op, "source": LINE, "facts": facts}
    entries = [
        {"format": "nanpost-record", "version": 1},
        *({"kind": "step", "step": number, "loss": 2.0} for number in range(step)),
        {"kind": "step", "step": step, "loss": "nan"},
        origin | {"samples": samples, "replays": replays or [FAILS]},
        {"kind": "lasting", "step": step, "origin": step},
    ]
    return {"rank0.nanpost.jsonl": "".join(json.dumps(entry) + "\n" for entry in entries)}


def finite(change):
    return [{"change": change, "finite": True}]


EXAMPLES = {
    "record-bad-input": record(phase="input", op=None, samples=SAMPLE),
    "record-outlier": record(op="exp", samples=SAMPLE, reason="overflow", times_larger=900),
    "record-bad-sample": record(samples=SAMPLE, reason="singular"),
    "record-empty": record(op="div", reason="empty"),
    "record-bad-start": record(step=0, bad_weight="gate.bias"),
    "record-huge-start": record(step=0, op="linear", largest_weight=3e38, largest_weight_name="gate.bias"),
    "record-first-pass": record(step=0, op="div", reason="singular", from_weights=["norm.gain"]),
    "record-eps-is-zero": record(phase="update", op="Adam.step", eps=1e-8, eps_is_zero=True, dtype="float16"),
    "record-lost-moment": record(op="linear", reason="overflow", lost_second_moment=True),
    "record-bad-update": record(phase="update", op="Custom.step"),
    "record-quantizer": record(module_rounds=True, from_weights=["act.scale"]),
    "record-runaway": record(op="linear", is_runaway=True, growth={"steps": 20, "loss": 1e9}),
    "record-grown": record(op="linear", reason="overflow"),
    "record-half": record(op="linear", half_precision="float16", replays=finite("float32")),
    "record-kernel": record(op="scaled_dot_product_attention", replays=finite("plain-attention")),
    "record-not-repeated": record(op=None, replays=finite("none")),
    "record-singular": record(reason="singular"),
}
