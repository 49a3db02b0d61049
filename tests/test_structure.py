"""The rules of the design that the import checker cannot see."""

import ast
import json
from pathlib import Path

from lljax import Method, configurables
from lljax.fingerprint import describe, stored_name

ROOT = Path(__file__).parents[1]
NODES = [
    (f"{file.relative_to(ROOT)}:{getattr(node, 'lineno', 0)}", node)
    for file in sorted((ROOT / "lljax").rglob("*.py"))
    for node in ast.walk(ast.parse(file.read_text("utf-8")))
]
CLASSES = [(place, node) for place, node in NODES if isinstance(node, ast.ClassDef)]


def test_there_is_one_stage_class():
    stages = [
        place.partition(":")[0]
        for place, node in CLASSES
        if node.name.endswith("Stage") or "Stage" in map(ast.unparse, node.bases)
    ]
    assert stages == ["lljax/training/stage.py"]


def test_a_stage_is_always_annotated_as_one():
    arguments = [(place, node) for place, node in NODES if isinstance(node, ast.arg)]
    stages = [(place, node) for place, node in arguments if node.arg == "stage"]
    assert stages
    assert not [place for place, node in stages if ast.unparse(node.annotation) == "Any"]


def test_every_method_is_in_one_package_and_names_no_study():
    kinds = [kind for kind in vars(configurables).values() if isinstance(kind, type)]
    methods = [kind for kind in kinds if issubclass(kind, Method) and kind.__name__ != "Chain"]
    assert len(methods) > 20
    for method in methods:
        assert method.__module__.startswith("lljax.methods.") and not hasattr(method, "studies")


def test_no_stack_frame_is_read():
    readers = {"_getframe", "currentframe", "extract_stack", "f_back", "f_locals", "walk_stack"}
    attributes = [(place, node) for place, node in NODES if isinstance(node, ast.Attribute)]
    assert not [
        place
        for place, node in attributes
        if node.attr in readers or ast.unparse(node) == "inspect.stack"
    ]


def kinds_in(value):
    if isinstance(value, dict):
        yield from [value["kind"]] if "kind" in value else []
        value = [*value.values()]
    for item in value if isinstance(value, list) else ():
        yield from kinds_in(item)


def test_each_class_that_a_released_run_names_still_has_that_stored_name():
    files = [*ROOT.glob("tests/stored/format_[2-9]/*/p*.json")]
    recorded = {kind for file in files for kind in kinds_in(json.loads(file.read_bytes()))}
    recorded = {kind for kind in recorded if kind[0].isupper()}
    names = set()
    for _, node in CLASSES:
        assigned = [each for each in node.body if isinstance(each, ast.Assign)]
        own = [each.value.value for each in assigned if ast.unparse(each.targets) == "stored_name"]
        names.update(own or [node.name])
    assert len(recorded) > 30 and not recorded - names


def test_a_renamed_class_is_recorded_under_its_first_name_and_its_subclass_is_not():
    class Renamed:
        stored_name = "First"

    class Child(Renamed):
        pass

    assert describe(Renamed())["kind"] == "First" and stored_name(Child) == "Child"
