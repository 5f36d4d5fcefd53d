"""Each third-party import is declared. import-linter holds the layers."""

import ast
import configparser
import sys
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests import ROOT

PACKAGES = ("agents", "leaderboard", "llvm_env", "search", "shrink")


def imports_of(package):
    """(file, top-level name) for each import, also those inside functions."""
    found = set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = []
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names = [node.module]
            found |= {(str(path.relative_to(ROOT)), name.partition(".")[0]) for name in names}
    assert found
    return found


def requirements():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    lists = [config["options"]["install_requires"], *config["options.extras_require"].values()]
    return [Requirement(line) for text in lists for line in text.splitlines() if line]


def test_every_third_party_import_is_a_requirement():
    declared = {canonicalize_name(requirement.name) for requirement in requirements()}
    providers = metadata.packages_distributions()
    known = {*sys.stdlib_module_names, *PACKAGES, "compiler_gym"}
    undeclared = {
        (file, name)
        for package in PACKAGES
        for file, name in imports_of(package)
        if name not in known and not declared & set(map(canonicalize_name, providers.get(name, [])))
    }
    assert undeclared == set()


def test_every_requirement_has_a_lower_bound_and_a_locked_version_within_it():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pins = [line.split("==") for line in lines if not line.startswith("#")]
    locked = {canonicalize_name(name): version for name, version in pins}
    for requirement in requirements():
        assert any(bound.operator == ">=" for bound in requirement.specifier), requirement
        # A virtual environment brings the pip that suits its Python.
        if requirement.name != "pip":
            assert locked[canonicalize_name(requirement.name)] in requirement.specifier
