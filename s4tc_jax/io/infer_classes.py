"""Deciding a data set's classes from a tally of each mask."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import CLEAR, MAX_CLASSES, MISSING, VOID_OPTION, Coding, Value, name_of
from s4tc_jax.io.decoding import flattened, meanings
from s4tc_jax.io.raw_labels import INVERTING, NO_CHANNEL, Form, count_labels
from s4tc_jax.io.stored import RGB

BLURRED = (
    "its classes seem blurred by JPEG or smooth resizing; save masks as PNG, resized by nearest neighbour"
)


@dataclass(frozen=True)
class Tally:
    """The pixels of each raw label in one mask."""

    form: Form
    counts: Counter[int]
    inner: Counter[int]  # pixels equal to their next neighbour along every axis
    shape: tuple[int, ...]

    @property
    def colours(self) -> set[RGB]:
        """How a viewer shows the labels."""
        return set(map(self.form.colour_of, self.counts))

    @property
    def grey(self) -> bool:
        """Whether all of them are shown in grey."""
        return all(len(set(colour)) == 1 for colour in self.colours)

    def relabelled(self, labels: dict[int, int], form: Form) -> "Tally":
        """With these raw labels renamed, and the others dropped."""
        counts: Counter[int] = Counter()
        inner: Counter[int] = Counter()
        for old, new in labels.items():
            counts[new] += self.counts[old]
            inner[new] += self.inner[old]
        return Tally(form, counts, inner, self.shape)


def tally(labels: np.ndarray, form: Form) -> Tally:
    """Counts raw labels `(*space,)`."""
    counts = count_labels(labels)
    if form.kind == "colours" and len(counts) > MAX_CLASSES:
        raise InputError(f"{form.source}: holds {len(counts)} colours; unless they number objects, {BLURRED}")
    inner = np.ones(labels.shape, bool)
    for axis in range(labels.ndim):
        along = labels.swapaxes(0, axis)
        inner.swapaxes(0, axis)[:-1] &= along[:-1] == along[1:]
    return Tally(form, counts, count_labels(labels[inner]), labels.shape)


def infer_classes(tallies: Sequence[Tally], void: Sequence[Value] | None) -> tuple[Coding, np.ndarray]:
    """The coding, and the pixels `(classes + 1,)` of each class with void last. None is the default void."""
    if not tallies:
        raise InputError("there are no masks to find classes in")
    check_polarity(tallies)
    pixels, clear = sum(one.counts.total() for one in tallies), _clear_pixels(tallies, void)
    tagged = {one.form.nodata: one.form for one in tallies if one.form.nodata in one.counts and void != ()}
    tallies = [_labelled(one, clear, void) for one in tallies]
    if void is None:
        _check_one_hot(tallies)
    void = void and [value for value in void if value != CLEAR]
    coding = replace(_common_form([one for one in tallies if one.counts] or tallies, void or ()), clear=clear)
    counts, inner = _pool(tallies, coding)
    cut = _soft_edge_cut(tallies, counts, inner)
    if cut is not None:
        coding = replace(coding, kind="values", palette=None, values=(0, 2 * cut - 1), cut=cut)
        counts, _ = _pool(tallies, coding)
    if void is None:
        void = (255,) if is_void_255(set(counts)) else ()
    unlabelled = tuple(dict.fromkeys(_as_value(value, coding, counts) for value in void))
    if cut is not None and set(unlabelled) & set(counts):
        raise InputError(
            f"{tallies[0].form.source}: masks with soft edges cannot have void; drop {VOID_OPTION}"
        )
    values = tuple(sorted(set(counts) - set(unlabelled)))
    if not values:
        raise InputError(f"{tallies[0].form.source}: every pixel of every mask is void; check {VOID_OPTION}")
    for label, form in tagged.items():
        value = form.colour_of(label or 0) if coding.kind == "colours" else label or 0
        if len(values) == 1 and value == 0:
            raise InputError(
                f"{form.source}: tags 0 as nodata, which leaves one class; if 0 is the background, give none "
                f"as {VOID_OPTION}"
            )
        unlabelled += (value,) * (value not in values + unlabelled)
    coding = replace(coding, names=tuple(map(name_of, values)), values=values, void=unlabelled)
    _check_count(coding, tallies)
    labelled = [counts[value] for value in values]
    return coding, np.array([*labelled, pixels - sum(labelled)], np.int64)


def extend(coding: Coding, tallies: Sequence[Tally]) -> Coding:
    """The coding with the classes that only these masks hold added at its end."""
    counts, inner = _pool(tallies, coding)
    if coding.kind != "colours" and any(isinstance(value, tuple) for value in counts):
        if coding.kind == "values" and not coding.as_rgb and not {*coding.values} <= {0, *range(32, 256)}:
            source = next(one.form.source for one in tallies if one.form.kind == "colours")
            raise InputError(f"{source}: holds colours, but the other masks hold class numbers")
        colours, void = map(coding.colour_of, coding.values), map(coding.colour_of, coding.void)
        return extend(Coding.of_colours(coding.names, colours, void), tallies)
    new = tuple(sorted(set(counts) - {*coding.values, *coding.void}))
    if new and (cut := _soft_edge_cut(tallies, counts, inner)):
        if coding.values != (0, 2 * cut - 1):
            raise InputError(f"{_busiest(tallies)}: {BLURRED}")
        return replace(coding, cut=cut)
    coding = replace(coding, names=coding.names + tuple(map(name_of, new)), values=coding.values + new)
    _check_count(coding, tallies)
    return coding


def is_void_255(values: set[Value]) -> bool:
    """255 is void beside class numbers (0, 1, 2), and a class beside grey levels (0, 128) or 0 alone."""
    others = [value for value in values if isinstance(value, int) and value != 255]
    return 255 in values and 0 < max(others, default=0) < min(255, max(32, 2 * len(others)))


def check_polarity(tallies: Sequence[Tally]) -> None:
    """Refuses a mask in Fiji's inverting palette beside a plain one: its values and its look disagree."""
    inverted = [one.form.source for one in tallies if one.form.palette == INVERTING]
    plain = [one.form.source for one in tallies if one.form.palette != INVERTING]
    if inverted and plain:
        raise InputError(
            f"{inverted[0]} has an inverting palette, which shows 255 as black, but {plain[0]} has not, so "
            "either could be the foreground; save all the same way (see Invert LUT in Fiji)"
        )


def _clear_pixels(tallies: Sequence[Tally], void: Sequence[Value] | None) -> str | None:
    """One ink on clear layers draws a shape, whose outside is a class. Between several inks is void."""
    layers = [one for one in tallies if one.form.under_clear is not None]
    if not layers:
        return None
    if CLEAR in (void or ()):
        return "void"
    inks = {one.form.colour_of(label) for one in layers for label in one.counts if label > CLEAR}
    opaque = [one for one in tallies if one.form.under_clear is None]
    others = {one.form.colour_of(label) for one in opaque for label in one.counts if label > CLEAR}
    if len(inks) > 1 or (len(inks | others) > 1 and not others <= {(0, 0, 0), (255, 255, 255)}):
        return "background" if void == () else "void"
    # Where the ink lies under the clear pixels too, the shape is in the alpha alone.
    return "outside" if any(one.form.under_clear in one.counts for one in layers) else "background"


def _labelled(one: Tally, clear: str | None, void: Sequence[Value] | None) -> Tally:
    """The tally of an opaque mask with no nodata. With no void at all, a tagged value is a class."""
    missing = (MISSING, None if void == () else one.form.nodata)
    labels, form = (
        {label: label for label in one.counts if label not in missing},
        replace(one.form, nodata=None),
    )
    if form.under_clear is not None:
        labels, form = flattened(labels, form, Coding((), (), clear=clear))
    return one.relabelled(labels, form)


def _check_one_hot(tallies: Sequence[Tally]) -> None:
    """A few pixels in no channel are void. Many could be a background that was given no channel."""
    masks = [one for one in tallies if one.form.one_hot]
    if sum(one.counts[NO_CHANNEL] for one in masks) > sum(one.counts.total() for one in masks) / 4:
        raise InputError(
            f"{masks[0].form.source}: many pixels are in no channel of the one-hot masks; "
            f"give {NO_CHANNEL} as {VOID_OPTION} if they are unlabelled, or none if they are the background"
        )


def _common_form(tallies: Sequence[Tally], void: Sequence[Value]) -> Coding:
    """A draft coding that every file can be read in. Its values are those of the files that set its kind."""
    paletted = [one for one in tallies if one.form.kind == "palette"]
    plain = [one for one in tallies if one.form.kind == "values"]
    coloured = [one for one in tallies if one.form.kind == "colours"]
    rgb = coloured + [one for one in plain if one.form.as_rgb]
    if not coloured and all(one.grey for one in paletted):
        levels = {one.form.colour_of(label)[0] for one in paletted for label in one.counts}
        ramp = all(one.form.colour_of(label)[0] == label for one in paletted for label in one.counts)
        tinted_void = any(isinstance(value, tuple) and len(set(value)) > 1 for value in void)
        if (plain or ramp) and not (rgb and tinted_void):
            deep = [one for one in plain if one.form.dtype != "bool"]
            values = levels.union(*(one.counts for one in deep))
            if len(deep) < len(plain) and 1 not in values:
                values |= {0, 255} if deep or paletted else {0, 1}
            dtype = np.result_type(*{one.form.dtype for one in tallies}).name
            return Coding((), tuple(values), dtype=dtype, as_rgb=len(rgb) == len(tallies))
    if paletted:
        # Class numbers saved as RGB are still indices into the palette.
        indices = set().union(*(one.counts for one in paletted))
        rgb = [one for one in rgb if one.form.kind == "colours" or not indices >= set(one.counts) - {255}]
        if not rgb or not all(one.form.as_rgb for one in plain):
            palette, used = _common_palette(paletted)
            if all(one.colours <= {palette[index] for index in used} for one in rgb):
                return Coding((), used, kind="palette", dtype=paletted[0].form.dtype, palette=palette)
        rgb = coloured + [one for one in plain if one.form.as_rgb]
    return Coding((), tuple(set().union(*(one.colours for one in rgb + paletted))), kind="colours")


def _common_palette(tallies: Sequence[Tally]) -> tuple[tuple[RGB, ...], tuple[int, ...]]:
    """The one palette of these files, and the indices in use."""
    longest = max((one.form for one in tallies), key=lambda form: len(form.palette))
    palette = [longest.colour_of(index) for index in range(len(longest.palette) // 3)]
    by_index: dict[int, Form] = {}
    by_colour: dict[RGB, tuple[int, Form]] = {}
    for one in tallies:
        for index in one.counts:
            palette[index] = colour = one.form.colour_of(index)
            place, holder = by_colour.setdefault(colour, (index, one.form))
            for other, at in ((by_index.setdefault(index, one.form), index), (holder, place)):
                if any(other.colour_of(i) != one.form.colour_of(i) for i in (index, at)):
                    raise InputError(
                        f"{other.source} and {one.form.source} have palettes that order their colours "
                        f"differently (see index {index}); save all with one palette, or as RGB"
                    )
    return tuple(palette), tuple(by_index)


def _pool(tallies: Sequence[Tally], coding: Coding) -> tuple[Counter[Value], Counter[Value]]:
    counts: Counter[Value] = Counter()
    inner: Counter[Value] = Counter()
    for one in tallies:
        for label, value in meanings(list(one.counts), one.form, coding).items():
            counts[value] += one.counts[label]
            inner[value] += one.inner[label]
    return counts, inner


def _soft_edge_cut(tallies: Sequence[Tally], counts: Counter[Value], inner: Counter[Value]) -> int | None:
    """Half of white if the masks are black and white with soft edges; None if their edges are hard."""
    levels = [value for value in counts if isinstance(value, int)]
    lossy = any(one.form.lossy for one in tallies)
    # A class fills regions; a value made by blurring is rare and lies along edges.
    commonest = max(counts.values(), default=0)
    thin = [value for value, n in counts.items() if inner[value] < 0.25 * n]
    stray = [value for value in thin if counts[value] < 0.1 * commonest]
    numbered = levels and len(levels) <= 64 and max(set(levels) - {255}, default=0) <= len(levels)
    # Halving a mask leaves quarters of white, which are not rare if its shapes are fine.
    grey = set(counts) - {0, 255}
    if len(counts) - 2 == len(grey) > 1 and grey <= {63, 64, 127, 128, 191, 192}.intersection(thin):
        return 128
    solid = set(counts) - set(stray)
    # Without two solid classes to lie between, a few thin ones are strokes.
    enough = 3 if solid == {0, 255} else max(4 if len(solid) > 1 else 8, len(counts) / 2)
    if not (lossy and len(stray) > 1) and (numbered or len(stray) < enough):
        return None
    white = 255 if max(levels, default=0) <= 255 else 65535
    if levels and 0 <= min(levels) < white / 8 and white * 7 / 8 < max(levels) <= white:
        between = (value for value in levels if white / 16 < value < white * 15 / 16)
        if not any(inner[value] >= max(16, 0.4 * counts[value]) for value in between):
            return (white + 1) // 2
    raise InputError(f"{_busiest(tallies)}: the masks hold {len(counts)} different values; {BLURRED}")


def _as_value(void: Value, coding: Coding, counts: Counter[Value]) -> Value:
    """A void value or colour in the terms of the coding."""
    if coding.kind == "colours":
        if isinstance(void, tuple) or void in (0, 255) or (void,) * 3 in counts:
            return coding.colour_of(void)
        raise InputError(f"the masks hold colours, so give {VOID_OPTION} as R,G,B, not {void}")
    if isinstance(void, int):
        return void
    if coding.palette and void in coding.palette:
        return next((v for v in counts if coding.colour_of(v) == void), coding.palette.index(void))
    if not coding.palette and len(set(void)) == 1:
        return void[0]
    raise InputError(
        f"the masks have no colour {name_of(void)}, so give {VOID_OPTION} as one of their values"
    )


def _check_count(coding: Coding, tallies: Sequence[Tally]) -> None:
    if coding.n_classes > MAX_CLASSES:
        raise InputError(
            f"{_busiest(tallies)}: the masks hold {coding.n_classes} different values, and the limit is "
            f"{MAX_CLASSES} classes; are they images, blurred masks, or instance numbers?"
        )


def _busiest(tallies: Sequence[Tally]) -> str:
    return max(tallies, key=lambda one: len(one.counts)).form.source
