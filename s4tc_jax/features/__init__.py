"""Appearance: one feature set to a module."""

from s4tc_jax.features.ab_histogram import AbHistogram
from s4tc_jax.features.cells import Cells
from s4tc_jax.features.constant import Constant
from s4tc_jax.features.coordinates import Coordinates
from s4tc_jax.features.dinov2 import Dinov2
from s4tc_jax.features.fisher import Fisher
from s4tc_jax.features.given import Given
from s4tc_jax.features.inpainting import Inpainting
from s4tc_jax.features.invariants import Invariants
from s4tc_jax.features.lab_jet import LabJet
from s4tc_jax.features.local import Local
from s4tc_jax.features.position_prior import PositionPrior
from s4tc_jax.features.sift import Sift
from s4tc_jax.features.textons import Textons
from s4tc_jax.parts import FeatureSet

__all__ = [
    "AbHistogram",
    "Cells",
    "Constant",
    "Coordinates",
    "Dinov2",
    "FeatureSet",
    "Fisher",
    "Given",
    "Inpainting",
    "Invariants",
    "LabJet",
    "Local",
    "PositionPrior",
    "Sift",
    "Textons",
]
