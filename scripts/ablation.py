"""What each step from the paper's design to the presets is worth on MSRC-21. No test image is read."""

import argparse
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from measuring import hardware, header, row
from studies import figures, kept, msrc_without_test, trial

from s4tc_jax import Model, predict
from s4tc_jax.cli.runtime import speed_up
from s4tc_jax.data.dataset import Dataset

BASE = "data=msrc stages=2 unseen=0 folds=3"
# Each step's overrides are added to those before it.
STEPS = {
    "the paper's features, classifier and jet": "",
    "posteriors made out of sample": "unseen=1",
    "calibration": "prior=0.8",
    "Fisher vectors and textons, for stage 1": "features=fisher first_only=[fisher,textons]",
    "guided context, on a 4 px grid": "context=guided context.order=1 context.sigmas=[16,64] grid=4",
    "a perceptron": "classifier=mlp classifier.penalties=[0.01]",
}
BEST, PRETRAINED = "data=msrc preset=best", "data=msrc preset=pretrained"
RATE = 1e-4


def fine_tuned(model: Model, dataset: Dataset) -> Model:
    """One pass of Adam over whole images, through every stage and the jets between them."""
    examples = [example for example in dataset.train if example.labels().shape == (213, 320)]
    optimiser = optax.adam(optax.cosine_decay_schedule(RATE, len(examples)))

    def with_params(model: Model, params: list) -> Model:
        stages = (stage._replace(params=own) for stage, own in zip(model.stages, params, strict=True))
        return replace(model, stages=tuple(stages))

    @jax.jit
    def step(model: Model, state: optax.OptState, image: jax.Array, labels: jax.Array) -> tuple:
        def loss(params: list) -> jax.Array:
            posterior = predict(with_params(model, params), image)
            return -(jax.nn.one_hot(labels, posterior.shape[-1]) * jnp.log(posterior + 1e-9)).sum(-1).mean()

        params = [stage.params for stage in model.stages]
        change, state = optimiser.update(jax.grad(loss)(params), state)
        return with_params(model, optax.apply_updates(params, change)), state

    state = optimiser.init([stage.params for stage in model.stages])
    for example in np.random.default_rng(0).permutation(examples):
        model, state = step(model, state, example.input().values, example.labels())
    return model


def show(step: str, result: dict[str, float]) -> None:
    row(step, *(result[name] for name in ("global", "average", "miou", "calibration")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("msrc", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    speed_up()
    print(hardware())
    header("design", "global", "average", "mean IoU", "calibration error")
    split, settings, out = msrc_without_test(options.msrc), BASE, options.out
    for name, more in STEPS.items():
        show(f"+ {name}" if more else name, trial(split, settings := f"{settings} {more}", out)[1])
    best, result = trial(split, BEST, out)
    show("+ mirrored and rescaled copies, more samples and folds: `preset=best`", result)
    tuned = kept(out / "fine-tuned.json", lambda: figures(fine_tuned(best, split), split, out / "cache"))
    show("`preset=best`, fine-tuned through all stages", tuned)
    show("`preset=best`, with posteriors made in sample", trial(split, f"{BEST} unseen=0", out)[1])
    show("`preset=best`, unguided", trial(split, f"{BEST} context=jet ~context.sigmas", out)[1])
    show("`preset=pretrained`", trial(split, PRETRAINED, out)[1])
