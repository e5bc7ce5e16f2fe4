"""Any of optax's optimisers and schedules, by name. optax is imported late, as prediction needs none."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.errors import InputError
from s4tc_jax.parts import plain

WARM_UP = 0.05
# The share of the rate that holds after a share of the steps.
SHAPES: dict[str, Callable[[Array], Any]] = {
    "constant": jnp.ones_like,
    "cosine": lambda done: 0.5 * (1 + jnp.cos(jnp.pi * done)),
    "linear": lambda done: jnp.minimum(done / WARM_UP, (1 - done) / (1 - WARM_UP)),
}
Pairs = tuple[tuple[str, Any], ...]


def optimizers() -> dict[str, Callable[..., Any]]:
    """optax's optimisers that need only gradients, by name."""
    import optax

    functions = dict(inspect.getmembers(optax, inspect.isfunction)) | {"muon": optax.contrib.muon}

    def needs(function: Callable[..., Any]) -> list[str]:
        parameters = list(inspect.signature(function).parameters.values())
        return [own.name for i, own in enumerate(parameters) if not i or own.default is own.empty]

    unfit = (
        "lbfgs",
        "optimistic_adam",
        "rprop",
        "sm3",
    )  # the first needs the loss; the others take no schedule
    aliases = {name: own for name, own in functions.items() if name not in unfit and "scale_by" not in name}
    return {name: own for name, own in aliases.items() if needs(own) == ["learning_rate"]}


@dataclass(frozen=True)
class Optimizer:
    """An optax optimiser by name. Where `rate` or `schedule` is None, the training method's own holds.

    `schedule` is "constant", "cosine", "linear" (after a short warm-up), or the name and the arguments of one
    of optax's. `options` are further arguments of the optimiser.
    """

    kind: str
    rate: float | None = None
    schedule: str | Pairs | None = None
    options: Pairs = ()

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Optimizer":
        """From a mapping such as `{"kind": "adamw", "rate": 0.01, "weight_decay": 0.1}`."""
        options = {name: plain(value) for name, value in settings.items()}
        kind, rate, schedule = (options.pop(name, None) for name in ("kind", "rate", "schedule"))
        kind, rate = options.pop("_target_", str(kind)).rpartition(".")[2], options.pop("learning_rate", rate)
        checks.choice("optimizer", kind, optimizers())
        if isinstance(rate, Mapping):
            rate, schedule = None, rate
        if rate is not None:
            checks.number("optimizer.rate", rate)
        if isinstance(schedule, Mapping):
            schedule = tuple((name, plain(value)) for name, value in schedule.items())
        elif schedule is not None:
            checks.choice("optimizer.schedule", schedule, SHAPES)
        optimizer = cls(kind, rate, schedule, tuple(options.items()))
        try:
            transformation(optimizer, cls("adam", 1, "constant"), 1)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"optimizer: {error}") from None
        return optimizer

    def settings(self) -> dict[str, Any]:
        """The inverse of `from_settings`."""
        schedule = dict(self.schedule) if isinstance(self.schedule, tuple) else self.schedule
        return {"kind": self.kind, "rate": self.rate, "schedule": schedule, **dict(self.options)}

    def rate_at(self, default: "Optimizer", steps: Any) -> Callable[[Array], Array]:
        """The learning rate as a function of the step, in a run of this many."""
        import optax

        schedule: Any = self.schedule or default.schedule
        if isinstance(schedule, str):
            peak, total = self.rate or default.rate, jnp.asarray(steps).astype(jnp.float32)
            return lambda step: peak * SHAPES[schedule](jnp.asarray(step).astype(jnp.float32) / total)
        options = dict(schedule)
        name = str(options.pop("_target_", None) or options.pop("kind", None))
        return getattr(optax.schedules, name.rpartition(".")[2])(**options)


def transformation(chosen: Any, default: Optimizer, steps: Any) -> Any:
    """The optax transformation for a run of `steps`. `chosen` is one already, an `Optimizer`, or None."""
    import optax

    if isinstance(chosen := chosen or default, Optimizer):
        chosen = optimizers()[chosen.kind](chosen.rate_at(default, steps), **dict(chosen.options))
    # optax mixes its step count with floats, which a caller's strict promotion would refuse.
    return optax.GradientTransformation(
        *map(jax.numpy_dtype_promotion("standard"), (chosen.init, chosen.update))
    )
