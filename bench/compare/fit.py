"""What a run of any side hands to the check."""

from dataclasses import dataclass, field
from typing import Any

from .workspace import Array

FACTS = "objective", "gap", "passes", "iterations", "score", "l1"  # that phirisk reports of a fit


@dataclass
class Fit:
    coefficients: Array = None  # outputs x terms, or a vector
    intercept: Array = 0.0
    support: Array = None  # the training rows that a kernel model's terms are
    alpha: Array = None  # the penalties, where the fit chose them
    duals: Array = None
    facts: dict[str, Any] = field(default_factory=dict)  # for the record of the run
