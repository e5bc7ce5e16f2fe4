"""Which of a config's options joint training can use, and so when it is the default."""

from dataclasses import replace
from typing import Any

from s4tc_jax.checks import AUTO
from s4tc_jax.classifiers.residual import Residual
from s4tc_jax.context.jet import Jet
from s4tc_jax.context.messages import Messages
from s4tc_jax.features import Cells
from s4tc_jax.parts import kind_of
from s4tc_jax.training.config import Config, Options
from s4tc_jax.training.joint.plan import most_scales
from s4tc_jax.training.joint.presets import edges_pay, joint_form
from s4tc_jax.training.problem import Problem

FEWEST_LABELS = 2**15  # pixels; with less paint, features that are given beat features that are learned
WIDE = 48  # the state that hundreds of stored features are squeezed into
STAGEWISE_ONLY = ("samples", "folds", "unseen", "damping", "prior", "copies", "zoom", "first_only")


def joint_options(config: Config) -> tuple[Config, list[str]]:
    """The config with joint training's parts, and the names of the options that this leaves out."""
    config = joint_form(config) or config
    context, features = config.context, config.features or ()
    unused = [name for name in STAGEWISE_ONLY if getattr(config, name) != getattr(Options(), name)]
    unused += [f"features.{kind_of(type(part))}" for part in features if part.placed]
    if config.classifier and not config.classifier.joint:
        unused.append(f"classifier={kind_of(type(config.classifier))}")
    width = WIDE if any(part.cached for part in features) else Messages.width
    if type(context).ops is Jet.ops:
        unused += ["context.finest"] * (context.finest != AUTO)
        context = Messages(context.order, context.scales, width)
    elif not context.joint:
        unused.append(f"context={kind_of(type(context))}")
        context = Messages(width=width)
    features, grid = tuple(part for part in features if not part.placed), config.grid
    if not all(part.joint for part in features):  # the others may read single pixels
        unused, grid = unused + ["grid"] * (grid not in (AUTO, 1)), 1
    if not any(part.joint for part in features):
        features = (Cells(), *features)
    first_only = tuple(kind_of(type(part)) for part in features)
    parts: dict[str, Any] = {
        "features": features,
        "context": context,
        "classifier": Residual(),
        "first_only": first_only,
    }
    return replace(config, grid=grid, preset=None, **parts), unused


def suits(problem: Problem, config: Config) -> bool:
    """Whether `training=auto` means joint: there is enough paint, and no option asks for the paper's form."""
    if joint_form(config):
        return edges_pay(problem)
    raw = all(part.joint for part in config.features or ())
    asked = config.features or config.classifier or config.context.joint
    enough = config.grid == AUTO and problem.stats.counts.sum() >= FEWEST_LABELS
    joint, unused = joint_options(config)
    fits = joint.context.scales == AUTO or joint.context.scales <= most_scales(problem.stats.sizes.extent)
    return bool(raw and not unused and (asked or (enough and fits)))
