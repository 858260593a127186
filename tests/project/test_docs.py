"""The reference names every real flag, setting, metric, route and alert, and no others."""

import doctest
import re
import tomllib
from operator import attrgetter

import click
import pytest

import marginserve
import marginserve.serving.app
from marginserve.cli.main import cli
from tests.support import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
MANUAL = "\n".join(page.read_text() for page in PAGES)
SOURCE = ROOT / "service" / "marginserve"
OTHER_PROGRAMS_FLAGS = {
    "--from",
    "--preload",
    "--profile",
    "--rm",
    "--build",
    "--scale",
    "--only",
    "--help",
    "--version",
}


def options(command):
    yield from (parameter for parameter in command.params if isinstance(parameter, click.Option))
    for inner in getattr(command, "commands", {}).values():
        yield from options(inner)


def test_flags():
    real = {flag for option in options(cli) for flag in option.opts + option.secondary_opts}
    assert set(re.findall(r"(?<![\w-])--[A-Za-z][\w-]*", MANUAL)) | OTHER_PROGRAMS_FLAGS == real | OTHER_PROGRAMS_FLAGS


def test_variables():
    assert all(option.envvar == f"MARGINSERVE_{option.name.upper()}" for option in options(cli.commands["serve"]))
    pattern = r"MARGINSERVE_[A-Z_]+"
    real = {option.envvar for option in options(cli) if option.envvar} | {"MARGINSERVE_API_KEYS"}
    assert set(re.findall(pattern, MANUAL)) == real | set(
        re.findall(pattern, (ROOT / "docker-compose.yml").read_text())
    )


def test_metrics():
    code = (SOURCE / "serving" / "watch" / "metrics.py").read_text()
    real = {f"{name}_total" for name in re.findall(r'\bCounter,\s*"(\w+)"', code)}
    real |= set(re.findall(r'(?:_Histogram,|_gauge\()\s*"(\w+)"', code) + re.findall(r'"marginserve_(\w+)"', code))
    assert set(re.findall(r"`marginserve_(\w+)`", MANUAL)) == real


def test_routes(server):
    paths = {re.sub(r"/versions/\{version\}", "", path) for path in server.get("/openapi.json").json()["paths"]}
    assert [path for path in paths if f" {path.replace('{name}', 'NAME')}`" not in MANUAL] == []


def test_alerts():
    pattern = r"Marginserve[A-Z]\w+"
    assert set(re.findall(pattern, MANUAL)) - {"MarginserveError"} == set(
        re.findall(pattern, (ROOT / "deploy" / "alerts.yml").read_text())
    )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*sorted(PAGES), ROOT / "CHANGELOG.md"], ids=attrgetter("name"))
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"](docs/{page.name})" not in readme] == []


def test_the_changelog_starts_with_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.search(r"^## (\d.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == version


@pytest.mark.parametrize(
    "name", [*sorted(set(marginserve.__all__) - {"MarginserveError"}), "Model.predict", "serving.app.create_app"]
)
def test_each_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(attrgetter(name)(marginserve).__doc__, {}, name, None, None)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed
