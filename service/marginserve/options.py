"""What to fit. The command line, recipes and `marginserve.fit` all end up here."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from marginserve.errors import OptionError, shorten

ALGORITHMS = ("svm", "perceptron")
KERNELS = ("linear", "rbf", "poly")
SCALES = ("standard", "center", "minmax", "none")


@dataclass(frozen=True)
class Options:
    algorithm: str = "svm"
    kernel: str = "linear"
    C: float = 1.0
    loss: str = "hinge"
    multiclass: str = "pairs"
    gamma: float | None = None  # None: 1 / (columns · variance of the preprocessed values).
    degree: int = 3
    coef0: float = 1.0
    learning_rate: float = 1.0
    epochs: int = 50
    averaged: bool = False
    scale: str | None = None  # None: standard, or none for sparse rows.
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    positive: Any = None
    seed: int = 0
    memory_mb: int = 1024

    def __post_init__(self) -> None:
        _check_choice("algorithm", self.algorithm, ALGORITHMS)
        _check_choice("kernel", self.kernel, KERNELS)
        _check_choice("scale", "none" if self.scale is None else self.scale, SCALES)
        if math.inf != self.C:
            _check_number("C", self.C, 1e-12, 1e15, " or inf")
        if self.gamma is not None:
            _check_number("gamma", self.gamma, 1e-100, 1e100)
        _check_number("coef0", self.coef0, 0, 1e6)  # Below 0 the problem would not be convex.
        _check_number("learning_rate", self.learning_rate, 1e-12, 1e12)
        _check_whole("degree", self.degree, 1, 10)
        _check_whole("epochs", self.epochs, 1, 100_000)
        _check_whole("seed", self.seed, 0, 2**63 - 1)
        _check_whole("memory_mb", self.memory_mb, 16, 2**30)
        if isinstance(self.class_weight, Mapping):
            for label, weight in self.class_weight.items():
                _check_number(f"The weight of class {shorten(label)}", weight, 1e-6, 1e6)
        elif self.class_weight not in (None, "balanced"):
            raise OptionError("class_weight must be 'balanced' or a weight for each class.")
        if self.algorithm == "perceptron" and self.kernel != "linear":
            raise OptionError("A perceptron has no kernel. Use the algorithm svm, or leave the kernel out.")


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(choices)}, not {shorten(value)}.")


def _check_number(name: str, value: object, least: float, most: float, also: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        raise OptionError(f"{name} must be a number from {least:g} to {most:g}{also}, not {shorten(value)}.")


def _check_whole(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise OptionError(f"{name} must be a whole number from {least} to {most}, not {shorten(value)}.")
