"""Rules for the whole source that no linter holds: where SQL lives, and what class names mean."""

import ast
import re
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
QUERIES = {"row", "rows", "value", "write", "write_many", "insert"}
SQL = re.compile(r"\b(SELECT .+ FROM|(INSERT|REPLACE) .*INTO|UPDATE \w+ SET|DELETE FROM)\b", re.DOTALL)


@pytest.fixture(scope="module")
def modules():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = settings["tool"]["importlinter"]["root_packages"]
    paths = (path for package in packages for path in (ROOT / package).rglob("*.py"))
    return {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text()) for path in paths}


def is_query(node):
    if isinstance(node, ast.Attribute):
        return node.attr in QUERIES and ast.unparse(node.value).endswith("database")
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and bool(SQL.search(node.value))


def test_only_the_store_queries_the_database(modules):
    querying = {path for path, tree in modules.items() if any(map(is_query, ast.walk(tree)))}
    assert "forven_core/store/events.py" in querying
    assert {path for path in querying if not path.startswith("forven_core/store/")} == set()


def test_each_class_name_has_one_meaning(modules):
    homes = defaultdict(list)
    for path, tree in modules.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(path)
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
