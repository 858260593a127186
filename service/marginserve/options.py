"""Every option of training, declared once. Flags, recipes and Python's keywords are all made from this."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from marginserve.errors import OptionError, listing
from marginserve.option_types import (
    COLUMN,
    Choice,
    ClassWeights,
    Floors,
    Inherited,
    Names,
    Number,
    OptionGroup,
    Switch,
    Text,
    Threshold,
    Whole,
    option,
)

_AS_GIVEN, _FROM_MODEL = Inherited.AS_GIVEN, Inherited.FROM_MODEL
_SVM = {"algorithm": ("svm",)}
_PERCEPTRON = {"algorithm": ("perceptron",)}
_KERNEL = _SVM | {"kernel": ("rbf", "poly")}
_POLYNOMIAL = _SVM | {"kernel": ("poly",)}


@dataclass(frozen=True)
class Reading(OptionGroup):
    """How the data is written. What is not given is worked out from the file."""

    encoding: str | None = option(None, Text(), "The text encoding, such as cp1250.", inherited=_AS_GIVEN)
    header: bool | None = option(None, Switch(), "Whether the first row names the columns.", inherited=_AS_GIVEN)
    decimal: str | None = option(None, Choice(".", ","), "The decimal mark.", inherited=_AS_GIVEN)
    missing: tuple[str, ...] = option((), Names(), "More words or numbers that mean a gap.", inherited=_AS_GIVEN)
    sheet: str | None = option(
        None, Text(), "The sheet of a workbook. By default the first visible table.", inherited=_AS_GIVEN
    )


@dataclass(frozen=True)
class Selection(OptionGroup):
    """Which parts of the data to learn from. A column is a name, or a position from 1."""

    label: str | None = option(
        None,
        COLUMN,
        "A name, or a position from 1.",
        shown_default="the live version's; label, class, target or the last",
        inherited=_FROM_MODEL,
    )
    features: tuple[str, ...] = option((), Names(), "Use these columns only, in this order.", inherited=_FROM_MODEL)
    ignore: tuple[str, ...] = option((), Names(), "Leave these columns out.")
    categorical: tuple[str, ...] = option((), Names(), "Treat these columns as categories, even if they hold numbers.")
    numeric: tuple[str, ...] = option((), Names(), "Treat these columns as numbers, even if they look like codes.")
    text: tuple[str, ...] = option((), Names(), "Treat these columns as free text.")
    nullable: tuple[str, ...] = option(
        (),
        Names(),
        "Let callers send null for these columns, or for all, though the data has no gaps there.",
        inherited=_FROM_MODEL,
    )
    literal: tuple[str, ...] = option(
        (),
        Names(),
        "Spellings that mean what they say: never a gap, and never a slip for another spelling.",
        inherited=_AS_GIVEN,
    )
    id: str | None = option(
        None, COLUMN, "What names a row: left out of the model, and returned with answers.", inherited=_FROM_MODEL
    )
    group: str | None = option(
        None, COLUMN, "Keep rows with the same value here on one side of every split.", inherited=_AS_GIVEN
    )
    time: str | None = option(None, COLUMN, "Test on the latest rows by this column.", inherited=_AS_GIVEN)
    day_first: bool | None = option(None, Switch(), "Whether 01/02/2024 in --time is in February.", inherited=_AS_GIVEN)
    classes: tuple[str, ...] = option((), Names(), "Keep only the rows of these classes.", inherited=_AS_GIVEN)


@dataclass(frozen=True)
class Options(OptionGroup):
    """What to fit."""

    positive: str | None = option(
        None, Text("CLASS"), "Which of two classes gets positive scores.", inherited=_FROM_MODEL
    )
    algorithm: str = option("svm", Choice("svm", "perceptron"), "The family of the model.")
    kernel: str = option("linear", Choice("linear", "rbf", "poly"), "The SVM's kernel.", needs=_SVM, searched=True)
    gamma: float | None = option(
        None,
        Number(1e-100, 1e100),
        "For rbf and poly.",
        shown_default="1 / (columns x variance)",
        needs=_KERNEL,
        searched=True,
    )
    relevance: bool = option(
        False, Switch(), "Weigh each feature in the kernel by how much it tells.", needs=_KERNEL, searched=True
    )
    degree: int = option(3, Whole(1, 10), "For poly.", needs=_POLYNOMIAL)
    # Below 0 the problem would not be convex.
    coef0: float = option(1.0, Number(0, 1e6), "For poly.", needs=_POLYNOMIAL)
    loss: str = option(
        "hinge", Choice("hinge", "squared"), "Whether margin errors are squared.", needs=_SVM, searched=True
    )
    C: float = option(
        1.0,
        Number(1e-12, 1e15, or_infinite=True),
        "The cost of a margin error; inf for a hard margin.",
        needs=_SVM,
        searched=True,
    )
    multiclass: str = option(
        "pairs",
        Choice("pairs", "rest"),
        "A boundary for each pair of classes, or for each class against the rest.",
        searched=True,
    )
    learning_rate: float = option(1.0, Number(1e-12, 1e12), "For the perceptron.", needs=_PERCEPTRON, searched=True)
    epochs: int = option(50, Whole(1, 100_000), "The most passes that the perceptron makes.", needs=_PERCEPTRON)
    averaged: bool = option(
        False, Switch(), "Use the perceptron's mean weights, which wander less.", needs=_PERCEPTRON, searched=True
    )
    scale: str | None = option(
        None,
        Choice("standard", "ranks", "ramps", "center", "minmax", "none"),
        "The form that numbers take.",
        searched=True,
        shown_default="standard; none for sparse rows",
    )
    class_weight: Literal["balanced"] | Mapping[str, float] | None = option(
        None, ClassWeights(), "Make errors on some classes cost more.", inherited=_AS_GIVEN
    )
    fit_rows: int | None = option(None, Whole(10, 2**40), "Fit on a sample of about this many training rows.")
    seed: int = option(0, Whole(0, 2**63 - 1), "Of the split, the folds and the perceptron.")
    memory_mb: int = option(
        1024, Whole(16, 2**30), "The most that kernel values, or a linear fit's matrices, may take up.", needs=_SVM
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.algorithm == "perceptron" and self.kernel != "linear":
            raise OptionError("A perceptron has no kernel. Use the algorithm svm, or leave the kernel out.")
        if self.multiclass == "rest" and self.kernel != "linear":
            raise OptionError("One against the rest is for linear models. Use the multiclass pairs with a kernel.")


@dataclass(frozen=True)
class Validation(OptionGroup):
    """How a model is chosen, tested and let through."""

    tune: bool = option(False, Switch(), "Also search the options of the model that are not named.")
    metric: str | None = option(
        None,
        Choice("log_loss", "accuracy", "balanced_accuracy", "auc", "average_precision", "f1"),
        "What the search chooses by, and the gate compares by.",
        shown_default="log_loss; accuracy for lists of values",
        inherited=_AS_GIVEN,
    )
    threshold: str | None = option(
        None,
        Threshold(),
        "With two classes: the least probability of the positive one, or what to reach.",
        inherited=_AS_GIVEN,
    )
    test_fraction: float = option(0.2, Number(0, 0.9999), "The share of rows held out to test. 0 trains on every row.")
    refit: bool | None = option(
        None, Switch(), "After the test, fit on all rows and publish that. On for the search, unless there is --test."
    )
    require: tuple[str, ...] = option(
        (), Floors(), "Hold back a version that misses one of these. Quote them.", inherited=_AS_GIVEN
    )
    activate: bool = option(True, Switch(), "Whether a version that passes the gate goes live, or is only saved.")
    forget: tuple[str, ...] = option((), Names(), "Do not inherit these options from the live version.")

    def __post_init__(self) -> None:
        super().__post_init__()
        names = vars(self)["forget"] = tuple(name.removeprefix("--").replace("-", "_") for name in self.forget)
        inherited = [name for name, declared in DECLARED.items() if declared.inherited]
        if others := [name for name in names if name not in inherited]:
            raise OptionError(f"--forget cannot take {listing(others)}. What is inherited is {', '.join(inherited)}.")


GROUPS: tuple[type[OptionGroup], ...] = (Selection, Options, Validation, Reading)
DECLARED = {name: declared for group in GROUPS for name, declared in group.declared().items()}
# Naming any of these asks for exactly that model, and turns the default search off.
OF_THE_MODEL = {name for name, declared in DECLARED.items() if declared.searched} | {"degree", "coef0", "epochs"}
