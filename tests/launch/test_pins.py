"""constraints.txt fixes the version of all that a worker, or `make test`, installs."""

import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def applying(lines, extras=()):
    for requirement in map(Requirement, lines):
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield requirement


def closure(requirements):
    """With all that they require in turn, by the metadata of those that are installed."""
    found, waiting = set(), list(requirements)
    while waiting:
        if (requirement := waiting.pop()) not in found:
            found.add(requirement)
            for installed in metadata.distributions(name=requirement.name):
                waiting += applying(installed.requires or (), requirement.extras)
    return found


@pytest.mark.parametrize(
    ("extra", "example"), [("tpu", "libtpu"), ("dev", "pluggy"), ("serve", "starlette")]
)
def test_every_package_has_a_pin_that_its_users_accept(extra, example):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = {
        canonicalize_name(pin.name): next(iter(pin.specifier)).version.removesuffix(".*")
        for pin in applying(line for line in lines if not line.startswith("#"))
    }
    needed = closure(applying(project["dependencies"] + project["optional-dependencies"][extra]))
    assert example in {requirement.name for requirement in needed}

    def is_met(requirement):
        version = pins.get(canonicalize_name(requirement.name))
        return version and requirement.specifier.contains(version, prereleases=True)

    assert not sorted(str(requirement) for requirement in needed if not is_met(requirement))
