"""Labels and errors whose true model is known, for tests and benchmarks."""

import numpy as np
from scipy import ndimage, special


def symmetric_channel(n_classes: int, error: float) -> np.ndarray:
    """A channel `(X, X)` that errs evenly. Also the transitions of a chain that switches at this rate."""
    return np.where(np.eye(n_classes, dtype=bool), 1 - error, error / (n_classes - 1))


def lopsided_channel(rng: np.random.Generator, n_classes: int) -> np.ndarray:
    """A channel `(X, X)` in which every other class is more often seen as the one before than as itself."""
    identity, odd = np.eye(n_classes), np.arange(n_classes)[:, None] % 2 == 1
    stray = rng.dirichlet(np.ones(n_classes), n_classes)
    return 0.25 * stray + 0.33 * identity + 0.42 * np.where(odd, np.roll(identity, -1, 1), identity)


def markov_chain(rng: np.random.Generator, transition: np.ndarray, length: int) -> np.ndarray:
    """States `(length,)` that follow a `transition` matrix `(X, X)`."""
    successors = np.stack([rng.choice(len(row), length, p=row) for row in transition], 1).tolist()
    states = [int(rng.integers(len(transition)))]
    for choices in successors[1:]:
        states.append(choices[states[-1]])
    return np.array(states)


def regions(rng: np.random.Generator, shape: tuple[int, ...], n_classes: int, size: float) -> np.ndarray:
    """A map of blobs of this `shape`, a few times `size` across."""
    return _smooth_noise(rng, shape, n_classes, size).argmax(-1)


def through(
    rng: np.random.Generator, labels: np.ndarray, channel: np.ndarray, patch: float = 0
) -> np.ndarray:
    """Labels `(*space,)` as a channel `(X, Y)` shows them. Errors are alike over a Gaussian of σ `patch`."""
    uniform = special.ndtr(_smooth_noise(rng, labels.shape, channel.shape[1], patch)).clip(1e-12, 1 - 1e-12)
    # A race of exponentials is won in proportion to rate.
    return (channel[labels] / -np.log(uniform)).argmax(-1)


def _smooth_noise(
    rng: np.random.Generator, shape: tuple[int, ...], channels: int, sigma: float
) -> np.ndarray:
    white = rng.normal(size=(*shape, channels))
    noise = ndimage.gaussian_filter(white, (*[sigma] * len(shape), 0), mode="wrap")
    return noise / noise.std()


def forward_backward(observed: np.ndarray, channel: np.ndarray, transition: np.ndarray) -> np.ndarray:
    """The exact posterior `(n, X)` of labels `(n,)` given the true chain: the best that any method can do."""
    likelihood = channel.T[observed]
    forward, backward = likelihood.copy(), np.ones_like(likelihood)
    for site in range(1, len(observed)):
        forward[site] *= forward[site - 1] @ transition / forward[site - 1].sum()
        message = transition @ (backward[-site] * likelihood[-site])
        backward[-site - 1] = message / message.sum()
    joint = forward * backward
    return joint / joint.sum(1, keepdims=True)
