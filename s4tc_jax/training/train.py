"""Training from arrays or from a data set, by the method that suits them."""

from collections.abc import Sequence
from types import ModuleType

from jaxtyping import Array, ArrayLike

from s4tc_jax.cascade import Model
from s4tc_jax.checks import AUTO
from s4tc_jax.data.arrays import array_dataset
from s4tc_jax.data.dataset import Dataset
from s4tc_jax.errors import InputError
from s4tc_jax.io.model_file import described
from s4tc_jax.parts import kind_of
from s4tc_jax.training import joint, stagewise, strokes
from s4tc_jax.training.config import Config
from s4tc_jax.training.monitor import QUIET, Monitor
from s4tc_jax.training.problem import Info, Problem, Workspace, problem_of

Arrays = Sequence[ArrayLike]


def method_for(problem: Problem, config: Config) -> ModuleType:
    """The module whose `fit` and `init` serve this problem."""
    if bool(problem.stats.given) != any(kind_of(type(part)) == "given" for part in config.features or ()):
        raise InputError(
            "features=given and another model's output (`given=`) go together: pass both or neither"
        )
    if config.training == "strokes" or (config.training == AUTO and strokes.suits(problem, config)):
        return strokes
    if config.training == "joint" or (config.training == AUTO and joint.suits(problem, config)):
        return joint
    if any(part and part.joint for part in (config.context, config.classifier)):
        raise InputError("context=messages and classifier=residual need training=joint")
    return stagewise


def fit(key: Array, problem: Problem, config: Config, workspace: Workspace) -> tuple[Model, Info]:
    """`train` for a data set whose files are read as they are needed."""
    model, info = method_for(problem, config).fit(key, problem, config, workspace)
    settings = config.settings() | {"training": info.training}
    return described(model, problem.dataset.coding, problem.dataset.reading, settings), info


def fit_dataset(
    key: Array, dataset: Dataset, config: Config, workspace: Workspace | None = None
) -> tuple[Model, Info]:
    """`fit`, with the pass over the files that it starts from."""
    return fit(key, problem_of(dataset, config), config, workspace or Workspace())


def train(
    key: Array,
    images: Arrays,
    masks: Arrays,
    config: Config | None = None,
    *,
    given: Arrays | None = None,
    monitor: Monitor = QUIET,
) -> tuple[Model, Info]:
    """Trains a cascade, and returns it with its held-out scores. The same key gives the same model.

    `images` is a list of `(*space,)` or `(*space, channels)` arrays, with one to three space axes.
    `masks` has the whole numbers `(*space,)` of each. Negative ones are void, and so is 255 among classes
    from 0, or what `config.void` names. With `features="given"`, `given` has another model's output
    `(*space, classes)` for each image. The posterior's channels are the classes in order of value.
    """
    config = config or Config()
    return fit_dataset(
        key, array_dataset(images, masks, given, config.void, config.spacing), config, Workspace(monitor)
    )


def init(
    key: Array, images: Arrays, masks: Arrays, config: Config | None = None, *, given: Arrays | None = None
) -> Model:
    """An untrained model for a loop of your own over `loss`. It takes the lists of arrays that `train` does.

    The data settles its classes, its scales and how it standardises.
    """
    config = config or Config()
    problem = problem_of(array_dataset(images, masks, given, config.void, config.spacing), config)
    model = method_for(problem, config).init(key, problem, config, Workspace())
    return described(model, problem.dataset.coding, problem.dataset.reading, config.settings())
