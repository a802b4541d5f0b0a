"""What kind of loss a term is, going by its name and the last operation in its graph."""

from __future__ import annotations

import re
from enum import Enum

from nanpost.model.results import FinalValue
from nanpost.wording.patterns import lazy_pattern


class Kind(Enum):
    BOX = "box regression"
    REGRESSION = "regression"
    CROSS_ENTROPY = "cross-entropy"
    BUILT_IN = "built-in"  # a library's own function, which has no singularity
    HAND_WRITTEN = "hand-written"
    UNKNOWN = "unknown"


_WORD = lazy_pattern(r"[lL][12](?!\d)|[A-Z]?IoU|ReID|[A-Z]?[a-z]+|[A-Z]+?(?=[A-Z][a-z]|L[12]|[^A-Za-z]|$)")
_CLASSIFYING = lazy_pattern(
    r"cls|class|classifier|classification|ce|nll|xent|reid|id|oim|seg|sem|m?lm|ctc|label|objectness"
)
_OF_BOXES = lazy_pattern(r"b?box(?:es)?|loc(?:ali[sz]ation)?|[gcd]?iou|wh|xy|dfl|centerness|ctr")
_REGRESSING = lazy_pattern(r"reg|regression|mse|mae|l1|l2|smoothl|huber")
# Beside one of these, `reg` is a regulariser, which has no targets.
_PENALISED = lazy_pattern(
    r"feat(?:ures?)?|weights?|latent|emb(?:ed|edding)?|ortho\w*|spars\w+|tv|grad|norm|var"
)
_SINGULAR = lazy_pattern(r"focal|kld?|log|sqrt|cos|cosine|dist|chamfer|normals?|ssim|lpips|entropy|silog")
_BUILT_IN = ("SmoothL1", "BinaryCrossEntropy", "MseLoss", "L1Loss", "Huber")
# A library's loss ends in its own function, or in a scaling of one (Mul, Div, Add).
_RAW_OPERATIONS = ("Neg", "Mean", "Sum", "Log", "Sqrt", "Pow", "Exp", "Norm", "Acos")


def kind_of(term: FinalValue) -> Kind:
    words = [word.lower() for word in _WORD.findall(term.name)]

    def says(vocabulary: re.Pattern[str]) -> bool:
        return any(map(vocabulary.fullmatch, words))

    if term.grad_fn.startswith("NllLoss"):
        return Kind.CROSS_ENTROPY
    if not says(_CLASSIFYING) and (says(_OF_BOXES) or (says(_REGRESSING) and {"rpn", "rcnn"} & {*words})):
        return Kind.BOX
    is_density = "nll" in words and (term.usual or 0) < 0  # a cross-entropy is never negative
    if words == ["nll"] and not (is_density or term.grad_fn):
        return Kind.UNKNOWN  # flows and Gaussian heads call their density so
    if term.grad_fn.startswith(_RAW_OPERATIONS) or says(_SINGULAR) or is_density:
        return Kind.HAND_WRITTEN
    if says(_CLASSIFYING):
        return Kind.BUILT_IN if term.grad_fn.startswith(_BUILT_IN) else Kind.CROSS_ENTROPY
    if says(_REGRESSING) and not (says(_PENALISED) and "reg" in words):
        return Kind.REGRESSION
    return Kind.BUILT_IN if term.grad_fn.startswith(_BUILT_IN) else Kind.UNKNOWN
