"""Guesses what a logged name stands for."""

from __future__ import annotations

import re
from functools import lru_cache

from nanpost.model import Attempt, Role, Series
from nanpost.model.languages import in_english
from nanpost.wording.patterns import lazy_pattern

_WORD = lazy_pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_HELD_OUT = _words("val vali valid validation validate eval evaluation test testing tst dev")
_NOT_LOSS = _words("gloss glosses glossary lossless lossy blossom colossal colossalai")
_SCORES = _words("ap aps apm apl ar map miou pq sq rq copypaste")
# Before "loss", these make a setting or a statistic of it; after it, many more do.
_BEFORE_A_LOSS = _words("best lowest std lambda weight coef coeff num unscaled")
_ABOUT_A_LOSS = _words(
    "weight weights coef coeff coefficient coefs lambda factor ratio gain multiplier mult alpha beta gamma "
    "eps margin threshold thresh type fn func function name scale scaler scaling normalizer window period "
    "interval freq best min max lowest std var unscaled time count num patience start warmup temperature"
)
_OF_THE_WHOLE = _words(
    "loss losses total train training tr trn step steps epoch iter iteration batch avg average mean running "
    "overall all sum lm reduced current cur smoothed global per moving ave avr ema"
)
# Home-made loops often name a term after its formula or its head, without the word "loss".
_TERM_WORDS = _words(
    "ce bce nce infonce xent nll kl kld dice focal giou ciou cls box bbox obj dfl recon reg auxiliary "
    "mse elbo loc kd"
)
_FORMULAS = _words("l1 l2 smoothl1 crossentropy cost tversky lovasz triplet contrastive perceptual")
_HEAD_AND_NORM = lazy_pattern(r"(?i:rpn|rcnn|smooth)_?[lL]1$")
_NOT_A_TERM = _ABOUT_A_LOSS | _words(
    "acc accuracy error err precision recall size dim iou score thr agnostic"
)
_COCO_SCORE = lazy_pattern(r"mAP|(?<![A-Za-z])A[PR][smlrcf]?(?![A-Za-z])")
_OTHER_SCORES = _words(
    "acc accuracy accuracies top precision prec recall f fscore auc auroc auprc roc iou dice psnr ssim bleu "
    "rouge wer cer fid score scores metric metrics corr correlation pearson spearman pearsonr spearmanr mcc "
    "kappa sensitivity specificity ndcg mrr mape r explained hd hausdorff success"
)
_OBJECTIVES = _words(
    "obj objective cost criterion nll xent ce bce nce infonce mse rmse mae elbo lowerbound "
    "ppl perplexity learn"
)
# What a model computes or is trained on at each step.
_TRAINING_VALUES = _words(
    "reward rewards rew return returns logit logits logps logp logprob logprobs advantage advantages entropy "
    "kl "
    "q weight weights param params activation activations output outputs pred preds"
)
_CLASSIFYING = _words("cls classifier classification ce xent lm")
_NOT_THE_LR = _words("min last decay drop gamma steps scale mult multiplier warmup final end factor")


@lru_cache(maxsize=16384)
def guess_role(name: str) -> Role:
    words = [word.lower() for word in _WORD.findall(in_english(name))]
    present, joined = frozenset(words), "".join(words)
    if present & _HELD_OUT:
        return Role.EVALUATION
    if joined.endswith(("lossscale", "gradscaler", "gradscale", "ampscale", "scalerscale")):
        return Role.LOSS_SCALE
    if joined.endswith(("lossgradnorm", "lossgradientnorm")) and not name.startswith("loss_"):
        return Role.GRAD_NORM
    if any("loss" in word and word not in _NOT_LOSS for word in words):
        at = next(index for index, word in enumerate(words) if "loss" in word)
        before = frozenset(words[:at]) - _OF_THE_WHOLE
        if _ABOUT_A_LOSS.intersection(words[at:]) or before & _BEFORE_A_LOSS or before in ({"min"}, {"max"}):
            return Role.OTHER
        return Role.TOTAL if present <= _OF_THE_WHOLE else Role.TERM
    if re.search(r"(?:^|/)[lL]_[a-z]", name) and not present & _ABOUT_A_LOSS:  # l_pix, train/L_rec
        return Role.TOTAL if words[-2:] == ["l", "total"] else Role.TERM
    if joined.endswith(("gradnorm", "gnorm", "gradientnorm", "totalnorm", "gradnormtotal")):
        return Role.OTHER if present & {"max", "clip"} else Role.GRAD_NORM
    if name.strip("|").lower() in ("g", "grad") and name.startswith("|"):
        return Role.GRAD_NORM
    if "lr" in present or "learningrate" in joined:
        return Role.OTHER if present & _NOT_THE_LR else Role.LR
    if present & _SCORES or _COCO_SCORE.search(name) or name.startswith("metrics/"):
        return Role.EVALUATION
    return Role.OTHER


@lru_cache(maxsize=4096)
def sounds_like_term(name: str) -> bool:
    present = frozenset(word.lower() for word in _WORD.findall(name))
    own = name.lower().rpartition("/")[2].removeprefix("train_").replace("_", "")
    is_formula = own in _FORMULAS or bool(_HEAD_AND_NORM.search(name))
    return (is_formula or bool(present & _TERM_WORDS)) and not present & (_NOT_A_TERM | _HELD_OUT | _SCORES)


def _words_of(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _WORD.findall(in_english(name)))


def is_held_out(name: str) -> bool:
    return bool(_words_of(name) & (_HELD_OUT | {"evaluating", "validating"}))


def is_score(name: str) -> bool:
    """A measure of quality. It is NaN when there is nothing to measure, such as a class without samples."""
    return bool(_words_of(name) & (_SCORES | _OTHER_SCORES) or _COCO_SCORE.search(name) or "IoU" in name)


def is_best_so_far(name: str) -> bool:
    return bool(_words_of(name) & {"best", "lowest"}) or {"min", "loss"} <= _words_of(name)


@lru_cache(maxsize=4096)
def is_validation_loss(name: str) -> bool:
    rest = [word for word in _WORD.findall(in_english(name)) if word.lower() not in _HELD_OUT]
    is_loss = guess_role("_".join(rest)).is_loss or [word.lower() for word in rest] == ["cost"]
    return is_held_out(name) and not is_best_so_far(name) and is_loss


@lru_cache(maxsize=4096)
def is_objective(name: str) -> bool:
    """A whole training loss that is not called a loss, such as `train_obj` or `cost`."""
    rest = _words_of(re.sub(r"(?i)(?<![a-z])l[12](?!\d)|cross[ _-]?entropy", "cost", name)) - _OF_THE_WHOLE
    return len(rest) == 1 and rest <= _OBJECTIVES


def is_training_value(name: str) -> bool:
    present = _words_of(name)
    return bool(present & _TRAINING_VALUES) and not present & (
        _HELD_OUT | {"best", "std", "decay", "accuracies"}
    )


def is_classification_loss(name: str) -> bool:
    return bool(_words_of(name) & _CLASSIFYING) and not _words_of(name) & {"sum", "total"}


def validation_losses(attempt: Attempt) -> list[Series]:
    return [series for series in attempt.with_role(Role.EVALUATION) if is_validation_loss(series.name)]
