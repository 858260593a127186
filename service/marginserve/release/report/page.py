"""A version's report as one HTML file that needs nothing else."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template, pass_context

from marginserve.core.description import describe_model
from marginserve.release.manifest import Manifest
from marginserve.release.report import charts, curves, facts, text
from marginserve.release.report.confusions import commonest_confusions
from marginserve.release.report.isolation import isolator
from marginserve.release.report.svg import OTHER_COLOURS, colour
from marginserve.release.trained import Trained
from marginserve.training import importance

MAX_CONFUSIONS = 10


def render_page(trained: Trained, manifest: Manifest) -> str:
    pictures = [charts.boundary(trained), charts.learning_curve(trained), charts.score_distribution(trained)]
    pictures += curves.of_the_test(trained, describe_model(trained.tested).threshold_probability)
    return _template().render(
        isolate=isolator(_names(manifest)),
        manifest=manifest,
        title=text.model_title(manifest),
        facts=facts.facts(manifest),
        test=manifest.test,
        verdict=manifest.test and text.accuracy_sentence(manifest.test),
        charts=[chart for chart in pictures if chart],
        weights=charts.largest_weights(trained.model),
        words=facts.class_words(manifest),
        measures=manifest.test and text.measures_sentence(manifest.test),
        feature_curves=curves.of_the_features(trained),
        trials=manifest.search and charts.leaderboard(manifest.search),
        search_score=facts.search_score,
        confusions=manifest.test and commonest_confusions(manifest.test, MAX_CONFUSIONS),
        feature_count=trained.model.features.count,
        importance_rows=importance.MAX_ROWS,
        colour=colour,
        plain_colour=OTHER_COLOURS[0],
    )


@cache  # Compiling it takes as long as training a small model.
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("marginserve.release.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=pass_context(lambda context, value: context["isolate"](value)),
    )
    environment.filters["percent"] = text.percent
    return environment.get_template("page.html")


def _names(manifest: Manifest) -> list[object]:
    """Those of the user's that a sentence may hold."""
    features = [name for each in manifest.model.features or () for name in (each["name"], *each.get("categories", ()))]
    return [manifest.data.file, manifest.data.test_file, *manifest.source.columns, *features, *manifest.model.classes]
