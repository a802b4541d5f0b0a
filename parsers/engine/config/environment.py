"""Versions and hardware, from the tables that trainers print and the lines that reporters type."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from nanpost.events import Hint, Identity, Remark
from nanpost.records import Environment, Record

from ..text.messages import Line, Message, Messages
from ..text.patterns import Match, Pattern
from ..text.voices import Voice
from ..trainer import Trainer

_COMMON_ROWS = (
    r"sys\.platform|Python|numpy|Compiler|CUDA compiler|CUDA available|PyTorch|GPU available|"
    r"GPU \d[\d,]{0,60}|Driver version|[Tt]orch[Vv]ision|cv2|OpenCV|Pillow|apex|hydra|NVCC|GCC"
)
_COMMON_PACKAGES = ("torch", "pytorch", "deepspeed")
_NO_GPU = Pattern(r"^(?:GPU|CUDA) available:? (?:No\b|False|.{1,20} used: False)")
_ENTRY = r"\w{1,20} \d[\w.+]{0,20}"  # in a line that lists the system: `Ubuntu 20.04, PyTorch 1.8.1`
_TABLE_LINES = 70
_HARDWARE = Messages()


def messages(trainers: Sequence[Trainer]) -> list[Message]:
    names = "|".join([_COMMON_ROWS, *(row for trainer in trainers for row in trainer.version_rows)])
    row = Pattern(rf"^(?P<name>{names}):? (?!(?i:built|debug|compil|runtime))(?P<text>\S.{{0,300}})$")
    packages = (*_COMMON_PACKAGES, *(name for trainer in trainers for name in trainer.packages))
    found = Messages()
    found.on(
        ("sys.platform", "Python"), r"^(?:sys\.platform:? \w{1,20}$|Python:? \d\.\d{1,2}\.\d{1,2} [(|])"
    )(partial(_table, row, {"PyTorch": "torch", **{name: name for name in packages}}))
    found.on(
        packages,
        rf"(?i)^(?:\[pip3?\] |[-*] )?`?({'|'.join(map(re.escape, packages))})`?(?: version)?"
        r"(?:==|:? v?)(\d{1,2}\.\d[\w.+]{0,30})(?: \(\w{1,5}\))?"
        r"(?: [\w.]{1,60}_\d{1,4}(?: [\w/-]{1,30})?)?$",  # conda adds the build and the channel
    )(_version)
    found.on(
        "torch ", rf"(?i)^(?:{_ENTRY}, ){{0,4}}((?:py)?torch) (\d\.\d[\w.+]{{0,20}})(?:, {_ENTRY}){{0,4}}$"
    )(_version)
    return [*found, *_HARDWARE]


def _table(pattern: Pattern, as_settings: Mapping[str, str], match: Match, line: Line) -> Iterator[Record]:
    entries: dict[str, str] = {}
    for row in (line, *line.following(_TABLE_LINES)):
        if entries and row.text.startswith(("[", "INFO ", "Traceback", "-" * 20, "20")):
            break
        if found := pattern.match(row.text):
            entries.setdefault(
                found["name"], found["text"].partition(" @")[0].partition(" (")[0].partition(" |")[0]
            )
            line.taken_until = row.position
            if key := "gpu" if found["name"][4:5].isdigit() else as_settings.get(found["name"]):
                yield row.reported(key, entries[found["name"]])
            if _NO_GPU.match(row.text):
                yield row.reported("device", "cpu")
            if "not built correctly" in found["text"]:
                yield Remark(*row.stamp, hint=Hint.BROKEN_BUILD, detail=row.text)
    yield Environment(line.place, entries)


def _version(match: Match, line: Line) -> Iterator[Record]:
    is_torch = match[1].lower() in ("torch", "pytorch")
    yield Environment(line.place, {"PyTorch" if is_torch else match[1].lower(): match[2]})
    yield line.reported("torch" if is_torch else match[1].lower(), match[2])


@_HARDWARE.on(
    ("GeForce", "NVIDIA", "Tesla"),
    r"\b((?:NVIDIA |Tesla )?(?:GeForce )?(?:[GR]TX ?A?\d{3,4}(?: ?Ti)?|[AHV]100))\b",
)
def _gpu(match: Match, line: Line) -> Iterator[Record]:
    yield line.reported("gpu", match[1])


@_HARDWARE.on("GTX", r"^(?:(?i:gpu): )?(GTX ?\d{3,4})\b(?!.{0,400}[GR]TX)")
def _gpu_first_on_line(match: Match, line: Line) -> Iterator[Record]:
    """As people list their system. A sentence may name a card on which it trains, and is read elsewhere."""
    if line.voice is Voice.OUTPUT:
        yield line.reported("gpu", match[1])


@_HARDWARE.on(
    ("libcublas.so", "libcudart.so", "CUDA used to build", "version of CUDA", "cudatoolkit"),
    r"(?:[Ss]uccessfully opened (?:CUDA|dynamic) library libcu(?:blas|dart)\.so\."
    r"|CUDA used to build \w{1,20}: |Installed version of CUDA(?: and cuDNN)?: (?:CUDA )?"
    r"|(?:^(?:\[conda\] |- )?|\d, )cudatoolkit[ =])"
    r"(\d{1,2}\.\d)(?!\d)",
)
def _cuda(match: Match, line: Line) -> Iterator[Record]:
    yield line.reported("cuda", match[1])


@_HARDWARE.on(
    ("host", "node:", ", node ", " ON ", "srun: error"),
    r"(?:initialized host|\bhost(?:name)? ?[:=]|\bnode:|, node|\*\*\* \w{3,4} [\d.]{1,20} ON|^srun: error:) ?"
    r"(?:(?P<user>[\w.-]{1,64})@)?(?P<host>[A-Za-z][\w.-]{1,100}\w)",
)
def _host(match: Match, line: Line) -> Iterator[Record]:
    yield Identity(*line.stamp, kind="host", name=match["host"])
    if match["user"]:
        yield Identity(*line.stamp, kind="user", name=match["user"])


@_HARDWARE.on(
    ("device: cpu", "device cpu", "using cpu", "ing on cpu"),
    r"(?i)(?:^|[\]:>|-] )(?:(?:using|running on|training on) (?:device:? )?|device: )cpu\.{0,3}$",
)
def _on_cpu(match: Match, line: Line) -> Iterator[Record]:
    if not line.raw.startswith(" "):  # in a config, it may be where an optimizer's state is kept
        yield line.reported("device", "cpu")


@_HARDWARE.on("available", _NO_GPU.source)
def _no_gpu(match: Match, line: Line) -> Iterator[Record]:
    yield line.reported("device", "cpu")


@_HARDWARE.on(
    "mps",
    r"(?i)(?:\bdevice\b[\w ,=:>()-]{0,20}|using )['\"]?mps\b(?! (?:is )?(?:not )?(?:avail"
    r"|built))(?! ?(?:['\"] )?if)|\(mps\), used: True|\d MPS \(Apple",
)
def _on_apple_gpu(match: Match, line: Line) -> Iterator[Record]:
    yield Remark(*line.stamp, hint=Hint.APPLE_GPU)
