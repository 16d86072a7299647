"""Whatever the manual names exists, and every example is accepted by the parser that would read it."""

import ast
import inspect
import re
from importlib import import_module
from operator import attrgetter

import pytest
import typer
from manual_pages import PAGES, ROOT, examples

from forven_actors import HiveConfig, HiveController
from forven_actors.cli.main import app
from forven_actors.hosting.host import Host
from forven_core.config_file import load_config
from forven_core.model import Model
from serve_app.api import build_app

FORVEN = typer.main.get_command(app)
OTHER_PROGRAMS = ("curl", "export", "pip", "ray", "serve", "source")
FOLDERS = "|".join(each.name for each in ROOT.iterdir() if each.is_dir() and each.name.isidentifier())
REPOSITORY_PATH = re.compile(rf"(?<![\w/.-])(?:{FOLDERS})/[\w/.-]*")

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


def each_example(kind):
    return pytest.mark.parametrize("example", examples(kind), ids=attrgetter("place"))


def subcommand(words):
    """The command that the words after `forven` name, and the words that are left for it."""
    command = FORVEN
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    return command, words


@each_example("shell")
def test_a_command_line_parses(example):
    words = [word for word in example.words if not re.match(r"[A-Z_]+=", word)]
    match words:
        case ["forven", *rest]:
            command, arguments = subcommand(rest)
            assert not hasattr(command, "commands")
            command.make_context("forven", arguments)
        case ["make", target]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text(encoding="utf-8")
        case ["python", script, *options]:
            source = (ROOT / script).read_text(encoding="utf-8")
            assert [each for each in options if each.startswith("--") and f'"{each}"' not in source] == []
        case [program, *_]:
            assert program in OTHER_PROGRAMS


@each_example("yaml")
def test_settings_load(example, tmp_path):
    (tmp_path / "hive.yaml").write_text(example.text, encoding="utf-8")
    assert load_config(tmp_path / "hive.yaml") != HiveConfig()


@each_example("python")
def test_python_imports_what_exists_and_calls_it_rightly(example):
    nodes = list(ast.walk(ast.parse(example.text)))
    imported = {
        alias.name: getattr(import_module(node.module), alias.name)
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    for node in nodes:
        if isinstance(node, ast.Call) and (function := imported.get(getattr(node.func, "id", None))):
            inspect.signature(function).bind(*node.args, **{each.arg: each for each in node.keywords})


@each_page
def test_commands_in_prose_exist_with_their_options(page):
    for span in page.spans:
        if span.startswith("forven "):
            command, rest = subcommand(span.split()[1:])
            if hasattr(command, "commands") and rest:
                assert not rest[0][0].islower(), span
            known = {"--help", *(flag for each in command.params for flag in each.opts)}
            assert set(re.findall(r"--[a-z-]+", span)) <= known, span


@each_page
def test_calls_in_prose_exist(page):
    calls = [found[1] for span in page.spans if (found := re.match(r"hive\.(\w+)[(.]", span))]
    assert [name for name in calls if not hasattr(HiveController, name)] == []


def test_routes_in_prose_exist(forven_home):
    config = HiveConfig(home=forven_home)
    with Host(config, daemons=False) as host:
        paths = build_app(host, config, {}).openapi()["paths"]
    routes = [
        f"{method.upper()} {re.sub('{.*?}', '[A-Z]+', path)}" for path in paths for method in paths[path]
    ]
    named = [span for page in PAGES.values() for span in page.spans if re.match("[A-Z]+ /api/", span)]
    assert named
    assert [span for span in named if not re.fullmatch("|".join(routes), span)] == []


@each_page
def test_paths_exist(page):
    texts = [*page.spans, *(each.text for each in page.examples if each.kind == "shell")]
    paths = [path for text in texts for path in REPOSITORY_PATH.findall(text)]
    # The table of routes shortens /api/swarm/tick and /api/swarm/reset to what looks like a path.
    assert {path for path in paths if not (ROOT / path).exists()} <= {"swarm/tick", "swarm/reset"}


def test_each_feature_says_where_it_lives():
    lines = PAGES["features"].path.read_text(encoding="utf-8").splitlines()
    _, *rows = (line for line in lines if line.startswith("| ") and not line.startswith("| **"))
    places = [place.strip("` ") for row in rows for place in row.split("|")[3].split(",")]
    assert places
    assert [place for place in places if not place or not (ROOT / place).exists()] == []


@each_page
def test_settings_in_prose_exist(page):
    defaults = HiveConfig()
    sections = "|".join(name for name, value in defaults if isinstance(value, Model))
    for span in page.spans:
        if re.fullmatch(rf"({sections})\.[\w.]+", span):
            attrgetter(span)(defaults)


@each_page
def test_links_resolve(page):
    for link in page.links:
        if "://" not in link:
            file, _, anchor = link.partition("#")
            target = page.path.parent / file if file else page.path
            assert target.exists(), link
            assert not anchor or anchor in PAGES[target.stem].anchors, link


def test_the_readme_leads_to_every_page():
    linked = {link.partition("#")[0] for link in PAGES["README"].links}
    assert [name for name in PAGES.keys() - {"README"} if f"docs/{name}.md" not in linked] == []
