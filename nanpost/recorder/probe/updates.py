"""An optimizer's update, and what made it fail."""

from __future__ import annotations

import copy
import math
import weakref
from collections import deque
from typing import Any

import torch

from .frames import Where, where
from .measuring import HALVES, bad_kinds, dtype_name, largest, local, measurable, norms
from .models import Models
from .replay import Goal

GROWTH_STEPS = 30
# Of each weight and its gradient, this many elements are kept from the first update, to replay it.
KEPT_ELEMENTS = 2**16
MOST_KEPT = 2**23
# Adam moves a weight by about the learning rate, and with the usual betas never by 30 times that.
OVERSIZED_STEP = 100


def weights_of(optimizer: Any) -> list[Any]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


class Watched:
    """One optimizer. The norm of its weights after an update is read with the next step's values."""

    def __init__(self, optimizer: Any, number: int) -> None:
        self.optimizer = weakref.ref(optimizer, self._let_go)
        self.number = number
        self.update: Update | None = None
        self.clean_goal: Goal | None = None  # of its last step that went well
        self.history: deque[tuple[float, float, float]] = deque(maxlen=GROWTH_STEPS)  # loss, peak, weights
        self._by_design: set[int] = set()
        self.norms = norms(self.weights())

    def _let_go(self, _: Any) -> None:
        """A script that trains several models in turn needs the memory of the earlier one."""
        self.clean_goal = None

    def weights(self) -> list[Any]:
        optimizer = self.optimizer()
        return (
            [weight for weight in weights_of(optimizer) if id(weight) not in self._by_design]
            if optimizer
            else []
        )

    def spoiled(self) -> list[Any]:
        return [weight for weight in self.weights() if bad_kinds(weight)]

    def accept_spoiled(self) -> None:
        """For weights that are non-finite from the start and do no harm, such as forbidden transitions."""
        self._by_design.update(map(id, self.spoiled()))

    def has_lost_second_moment(self) -> bool:
        """Whether Adam's average of squared gradients is 0 in float16, so that only eps divides a step."""
        optimizer = self.optimizer()
        if optimizer is None:
            return False
        for group in optimizer.param_groups:
            for weight in group["params"]:
                state, eps = optimizer.state.get(weight) or {}, group.get("eps")
                first, second = state.get("exp_avg"), state.get("exp_avg_sq")
                if (
                    first is None
                    or getattr(second, "dtype", None) != torch.float16
                    or not isinstance(eps, float)
                ):
                    continue
                if ((local(second) == 0) & (local(first).float().abs() > OVERSIZED_STEP * eps)).any():
                    return True
        return False

    def growth(self, weight_norm: float) -> dict[str, float]:
        """How many times larger things were at the last clean step than some steps earlier."""
        if not self.history:
            return {}
        earlier = list(self.history)[: max(len(self.history) // 2, 1)]
        latest = (*self.history[-1][:2], weight_norm)
        found = {"steps": float(len(self.history))}
        for column, name in enumerate(("loss", "outputs", "weights")):
            usual = max(abs(entry[column]) for entry in earlier)
            if usual > 0 and not math.isnan(latest[column]):
                found[name] = abs(latest[column]) / usual
        return found


class Update:
    """What is kept of an update, until the next step shows whether it left the weights finite."""

    def __init__(self, optimizer: Any, step: int, is_first: bool, followed_finite_gradients: bool) -> None:
        self.step = step
        self.where: Where = where()
        self._name = type(optimizer).__name__
        self.followed_finite_gradients = followed_finite_gradients
        self._settings = [
            {key: value for key, value in group.items() if key != "params"}
            for group in optimizer.param_groups
        ]
        self._kept: list[list[tuple[Any, Any]]] | None = (
            _keep(optimizer) if is_first and _is_new(optimizer) else None
        )

    def origin(self, optimizer: Any, spoiled: list[Any], models: Models) -> dict[str, Any]:
        """Without facts, if the script has let go of the optimizer."""
        source = self.where.user and self.where.user.to_json()
        known = {"step": self.step, "phase": "update", "op": f"{self._name}.step", "source": source}
        if not spoiled:
            return {**known, "facts": {}}
        names, ids = models.parameters(), set(map(id, spoiled))
        bad = [
            (group, weight)
            for group in optimizer.param_groups
            for weight in group["params"]
            if id(weight) in ids
        ]
        group, weight = bad[0]
        eps = group.get("eps")
        facts = {
            "weights": [names.get(id(weight), ("a parameter",))[0] for _, weight in bad[:5]],
            "bad_weights": len(bad),
            "dtype": dtype_name(weight.dtype),
            "lr": float(group["lr"]) if group.get("lr") is not None else None,
            "largest_weight": max(largest(weight) for _, weight in bad),
        }
        if isinstance(eps, (int, float)):
            facts.update(eps=float(eps), eps_is_zero=float(torch.tensor(float(eps), dtype=weight.dtype)) == 0)
        return {
            **known,
            "value": "nan" if "nan" in bad_kinds(weight) else "inf",
            "replays": self._replays(optimizer, weight.dtype in HALVES),
            "facts": facts,
        }

    def _replays(self, optimizer: Any, is_half: bool) -> list[dict[str, Any]]:
        if self._kept is None or self._finite(optimizer, False) is not False:
            return []
        finite = self._finite(optimizer, True) if is_half else False
        return [
            {"change": "none", "finite": False},
            *([] if finite is None else [{"change": "float32", "finite": finite}]),
        ]

    def _finite(self, optimizer: Any, float32: bool) -> bool | None:
        groups = []
        for settings, kept in zip(self._settings, self._kept or ()):
            weights = []
            for values, gradient in kept:
                weights.append(torch.nn.Parameter(values.float() if float32 else values.clone()))
                weights[-1].grad = gradient.to(weights[-1].dtype, copy=True)
            groups.append({**copy.deepcopy(settings), "params": weights})
        try:
            twin = type(optimizer)(groups, lr=optimizer.defaults["lr"])
            twin.step()
        except Exception:  # an optimizer that needs more than its weights to be made
            return None
        return not any(bad_kinds(weight) for weight in weights_of(twin))


def _is_new(optimizer: Any) -> bool:
    """A replay starts from a new optimizer, which a resumed one is not."""
    steps = [state.get("step", 1) for state in optimizer.state.values() if state]
    return not steps or (not getattr(steps[0], "is_cuda", False) and float(steps[0]) == 0)


def _keep(optimizer: Any) -> list[list[tuple[Any, Any]]]:
    count = min(KEPT_ELEMENTS, math.ceil(MOST_KEPT / max(len(weights_of(optimizer)), 1)))
    return [
        [
            (
                local(weight).detach().flatten()[:count].clone(),
                local(weight.grad).detach().flatten()[:count].clone(),
            )
            for weight in group["params"]
            if weight.grad is not None and measurable(local(weight.grad)) and not weight.grad.is_sparse
        ]
        for group in optimizer.param_groups
    ]
