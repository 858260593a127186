"""A version's report as one HTML file that needs nothing else."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from marginserve.release.manifest import Manifest
from marginserve.release.report import charts, curves, text
from marginserve.release.trained import Trained


def render_page(trained: Trained, manifest: Manifest) -> str:
    loader = PackageLoader("marginserve.release.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["percent"] = text.percent
    pictures = [charts.boundary(trained), charts.learning_curve(trained), charts.score_distribution(trained)]
    pictures += curves.of_the_test(trained)
    return environment.get_template("page.html").render(
        manifest=manifest,
        title=text.model_title(manifest),
        facts=text.facts(manifest),
        test=manifest.test,
        verdict=manifest.test and text.accuracy_sentence(manifest.test),
        charts=[chart for chart in pictures if chart],
        weights=charts.largest_weights(trained.model),
        words=text.class_words(manifest),
        warnings=manifest.warnings,
        measures=manifest.test and text.measures_sentence(manifest.test),
        feature_curves=curves.of_the_features(trained),
        trials=manifest.search and charts.leaderboard(manifest.search),
        search_score=text.search_score,
    )
