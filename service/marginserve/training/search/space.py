"""Which candidates a search starts from, and which it tries next to a good one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from typing import Any

import numpy as np

from marginserve.data.dataset import Dataset
from marginserve.options import DECLARED, Options
from marginserve.training.fitting.model import prepare
from marginserve.training.fitting.relevance import feature_relevance
from marginserve.training.shapes import Shape, can_ramp, number_count

Grid = Mapping[str, Sequence[Any]]

SEARCHED = [name for name in Options.declared() if DECLARED[name].searched]
MAX_SETUP_WORK = 1.0  # Past this, there are too many pairs of classes to search over.

# Text vectors all have one length, so the best C is near one of these, and accuracy is flat round it.
TEXT_COSTS = [0.4, 1.5]


class Space:
    def __init__(self, dataset: Dataset, options: Options, named: Grid, is_open: bool) -> None:
        """`named` has the values that the user gave. If `is_open`, all other options are searched too."""
        self._dataset, self._options, self._named, self.is_open = dataset, options, named, is_open
        self.seed = options.seed
        self._shapes: dict[str | None, Shape] = {}
        self._gammas: dict[tuple[str | None, bool], float] = {}
        self._relevance: Any = None

    def shape(self, options: Options) -> Shape:
        if options.scale not in self._shapes:
            self._shapes[options.scale] = Shape.of(self._dataset, options)
        return self._shapes[options.scale]

    def kernels(self) -> Sequence[str]:
        """Those that the candidates have. Unlike `first`, it fits nothing."""
        if not self.is_open or self._options.algorithm == "perceptron":
            return self._named.get("kernel", [self._options.kernel])
        plain = self.shape(self._options)
        return self._named.get("kernel", ["linear", "rbf"] if _has_pairs(plain) and not plain.is_wide else ["linear"])

    def first(self) -> list[Options]:
        if not self.is_open:
            return self._expand({}) if self._named else [self._options]
        plain = self.shape(self._options)
        ways = ["pairs"] if plain.classes == 2 else ["pairs", "rest"] if _has_pairs(plain) else ["rest"]
        shared: dict[str, Sequence[Any]] = {"scale": self._forms(plain), "kernel": ["linear"], "multiclass": ways}
        if self._options.algorithm == "perceptron":
            # The values of wide rows are small, and the random start would swamp small steps.
            rates = [1.0, 10.0, 100.0] if plain.is_wide else [0.01, 0.1, 1.0]
            return self._expand(shared | {"averaged": [True, False], "learning_rate": rates})
        kernels, found = self.kernels(), []
        if "linear" in kernels:
            # With the hinge loss and skewed classes, the best line is often one rule or none, which ranks nothing.
            costs = [0.3, 1.0] if plain.is_wide else [0.003, 0.03, 0.3]
            if self._dataset.features.text:
                costs = TEXT_COSTS if len(self._dataset.features.kinds) == 1 else [0.1, *TEXT_COSTS]
            found += self._expand(shared | {"loss": ["squared"], "C": costs}, kernel="linear")
        for kernel in (kernel for kernel in kernels if kernel != "linear"):
            curved: dict[str, Sequence[Any]] = {
                "multiclass": ["pairs"],
                "loss": ["squared"],
                "relevance": [True],
                "C": [1.5],
            }
            for options in self._expand(shared | curved, kernel=kernel):
                factors = (1 / 8, 1 / 2, 2) if kernel == "rbf" else (1 / 2,)
                found += [self._changed(options, gamma=self._usual_gamma(options) * factor) for factor in factors]
        return found

    def neighbours(self, options: Options, only_sharper: bool = False) -> list[Options]:
        """One step away. More rows bear a sharper model, so `only_sharper` keeps to those steps."""
        is_text_line = self._dataset.features.text and options.kernel == "linear"
        if not self.is_open or options.algorithm == "perceptron" or is_text_line:
            return []
        step = 3 if options.kernel == "linear" else 4
        changes: list[dict[str, Any]] = [{"C": options.C * step}]
        if not only_sharper:
            changes.append({"C": options.C / step})
        if options.kernel != "linear" and options.gamma:
            changes.append({"gamma": options.gamma * 2})
            if not only_sharper:
                changes.append({"gamma": options.gamma / 2, "C": options.C * 2})
                other = self._changed(options, relevance=not options.relevance)
                factor = self._usual_gamma(other) / self._usual_gamma(options)
                changes.append({"relevance": other.relevance, "gamma": options.gamma * factor})
        if not only_sharper and not self.shape(options).is_wide:
            changes.append({"loss": "hinge" if options.loss == "squared" else "squared"})
        return [self._changed(options, **change) for change in changes if 1e-5 <= change.get("C", 1) <= 1000]

    def recalled(self, chosen: Mapping[str, Any]) -> Options | None:
        """An earlier version's choice, if it is one that this search could make."""
        values = {name: chosen.get(name, DECLARED[name].default) for name in SEARCHED}
        if chosen.get("algorithm") != self._options.algorithm:
            return None
        options = _normal(replace(self._options, **values))
        first = self.first()
        if options in first:
            return options
        if not self.is_open:
            return None
        is_allowed = all(
            getattr(options, name) in given for name, given in self._named.items() if name in searched_values(options)
        )
        suits = options.kernel in {each.kernel for each in first} and options.scale in {each.scale for each in first}
        return options if is_allowed and suits else None

    def _forms(self, plain: Shape) -> list[str | None]:
        if self._dataset.features.text and can_ramp(self._dataset):
            return ["standard", "ramps"]
        if plain.is_wide or not number_count(self._dataset):
            return [None]
        if not can_ramp(self._dataset):  # Many columns, such as pixels, often share a unit.
            return ["standard", "minmax"]
        return ["standard", "ranks", "ramps"]

    def _expand(self, grid: Grid, **fixed: Any) -> list[Options]:
        merged = {**grid, **self._named, **{name: [value] for name, value in fixed.items()}}
        found = (dict(zip(merged, values, strict=True)) for values in product(*merged.values()))
        sound = (each for each in found if each.get("multiclass") != "rest" or each.get("kernel", "linear") == "linear")
        candidates = (_normal(replace(self._options, **each)) for each in sound)
        return list({repr(each): each for each in candidates}.values())

    def _changed(self, options: Options, **changes: Any) -> Options:
        """What the user named stays. Numbers are rounded, to be typed as flags."""
        free: dict[str, Any] = {
            name: float(f"{value:.3g}") if type(value) is float else value
            for name, value in changes.items()
            if name not in self._named
        }
        return replace(options, **free)

    def _usual_gamma(self, options: Options) -> float:
        """2 over the mean squared distance between two rows."""
        key = options.scale, options.relevance
        if key not in self._gammas:
            if options.relevance and self._relevance is None:
                self._relevance = feature_relevance(self._dataset)
            vectors: Any = prepare(self._dataset.sample(500), options, lambda _: self._relevance).task.vectors
            if isinstance(vectors, np.ndarray):
                spread = float(vectors.var(axis=0).sum())
            else:
                spread = float(vectors.data @ vectors.data / vectors.shape[0] - np.square(vectors.mean(axis=0)).sum())
            self._gammas[key] = 1 / min(spread, 1e90) if spread > 1e-90 else 1.0
        return self._gammas[key]


def searched_values(options: Options) -> dict[str, Any]:
    """The options that a search chooses, and that apply to this model."""
    values = asdict(options)
    return {name: values[name] for name in SEARCHED if DECLARED[name].applies(values) and values[name] is not None}


def _normal(options: Options) -> Options:
    """What does not apply is at its default, so that equal models are equal candidates."""
    values = vars(options)
    return replace(options, **{name: DECLARED[name].default for name in SEARCHED if not DECLARED[name].applies(values)})


def _has_pairs(plain: Shape) -> bool:
    return plain.classes == 2 or (plain.setup_work(Options()) <= MAX_SETUP_WORK and not plain.is_wide)
