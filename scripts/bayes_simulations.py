"""Empirical Bayes on simulated errors: against forward-backward, the majority filter, and a wrong channel."""

import numpy as np

from s4tc_jax.bayes.denoising import denoise
from s4tc_jax.bayes.published import Published
from s4tc_jax.experiments.bayes import simulation
from s4tc_jax.experiments.bayes.experiment import majority_filter

LENGTH = 50_000


def accuracy(found: np.ndarray | list[np.ndarray], truth: np.ndarray | list[np.ndarray]) -> float:
    return float(100 * np.mean(np.equal(found, truth)))


def row(name: str, *figures: float) -> None:
    print(f"| {name} | " + " | ".join(f"{figure:.1f}" for figure in figures) + " |", flush=True)


def chains(rng: np.random.Generator) -> None:
    print("\n| chain, channel | raw | published | default | forward-backward | gap closed, % |")
    channels = {
        "symmetric": simulation.symmetric_channel(4, 0.3),
        "lopsided": simulation.lopsided_channel(rng, 4),
    }
    for switches in (0.005, 0.02, 0.1):
        transition = simulation.symmetric_channel(4, switches)
        truth = simulation.markov_chain(rng, transition, LENGTH)
        for name, channel in channels.items():
            seen = simulation.through(rng, truth, channel)
            published = denoise(seen, channel, published=Published(size=8, search="approximate"))
            exact = simulation.forward_backward(seen, channel, transition).argmax(1)
            raw, old, new, best = (
                accuracy(one, truth) for one in (seen, published, denoise(seen, channel), exact)
            )
            row(f"{switches:.1%} switches, {name}", raw, old, new, best, 100 * (new - raw) / (best - raw))


def maps(rng: np.random.Generator) -> None:
    print("\n| errors, channel | raw | best majority filter | default |")
    truths = [simulation.regions(rng, (192, 192), 6, 16) for _ in range(4)]
    channels = {
        "symmetric": simulation.symmetric_channel(6, 0.3),
        "lopsided": simulation.lopsided_channel(rng, 6),
    }
    for kind, patch in (("speckled", 0), ("patchy", 1.5)):
        for name, channel in channels.items():
            seen = [simulation.through(rng, truth, channel, patch) for truth in truths]
            rival = max(
                accuracy([majority_filter(one, 6, radius) for one in seen], truths) for radius in range(1, 11)
            )
            row(f"{kind}, {name}", accuracy(seen, truths), rival, accuracy(denoise(seen, channel), truths))


def wrong_channel(rng: np.random.Generator) -> None:
    print("\n| data | true channel | wrong channel | refined | loss won back, % |")
    channel, wrong = simulation.lopsided_channel(rng, 4), simulation.symmetric_channel(4, 0.2)
    chain = simulation.markov_chain(rng, simulation.symmetric_channel(4, 0.02), LENGTH)
    for name, truth in (("chain", chain), ("map", simulation.regions(rng, (256, 256), 4, 10))):
        seen = simulation.through(rng, truth, channel)
        results = denoise(seen, channel), denoise(seen, wrong), denoise(seen, wrong, refine=True)
        right, off, refined = (accuracy(one, truth) for one in results)
        row(name, right, off, refined, 100 * (refined - off) / (right - off))


if __name__ == "__main__":
    for table in (chains, maps, wrong_channel):
        table(np.random.default_rng(0))
