"""Lists a release's modules, functions, classes and flags, and finds what is gone from a list.

    PYTHONPATH=RELEASE python surface.py > surface.txt
    python surface.py surface.txt

A list has a line for each module, and an indented one for each of its names. `x=0` is a parameter
that has any default. It runs as a process of its own, because some modules define global flags.
"""

import functools
import importlib
import inspect
import sys
from inspect import Parameter
from pathlib import Path

from absl import flags as absl_flags

PACKAGES = ("agents", "leaderboard", "llvm_env", "search", "shrink")
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def flags_of_commands():
    """`exec` stands for the flags that a script takes."""
    from leaderboard.cli.main import COMMANDS
    from leaderboard.llvm_instcount import script_flags

    found = {}
    for command in COMMANDS:
        flags = absl_flags.FlagValues()
        importlib.import_module(f"leaderboard.cli.{command}").define_flags(flags)
        found[command] = sorted(script_flags.for_harness() if command == "exec" else flags)
    return found


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).partition(".")[0] in PACKAGES


def spelled(thing):
    """Its parameters, or nothing if it is not called through code of ours."""
    is_class = inspect.isclass(thing)
    if not (is_ours(thing.__init__) or is_ours(thing.__new__) if is_class else callable(thing)):
        return ""
    bare = [
        Parameter(p.name, p.kind, default=p.empty if p.default is p.empty else 0)
        for p in inspect.signature(thing).parameters.values()
    ]
    return str(inspect.Signature(bare)).replace(" ", "")


def names_in(module):
    for name in sorted({*vars(module), *getattr(module, "__all__", ())}):
        thing = getattr(module, name)
        is_own = callable(thing) and getattr(thing, "__module__", None) == module.__name__
        if is_own and not name.startswith("_"):
            yield name + spelled(thing)
            bases = filter(is_ours, thing.__mro__) if inspect.isclass(thing) else ()
            for member in sorted({member for base in bases for member in vars(base)}):
                is_field = member in getattr(thing, "__annotations__", ())
                if member == "__call__" or not (member.startswith("_") or is_field):
                    yield f"{name}.{member}{spelled(getattr(thing, member))}"
        elif name in getattr(module, "__all__", ()):
            yield name


def listing():
    root = Path(importlib.import_module("llvm_env").__file__).parents[1]
    for file in sorted(file for package in PACKAGES for file in (root / package).rglob("*.py")):
        path = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        yield path
        yield from (f" {name}" for name in names_in(importlib.import_module(path)))
    for command, flags in flags_of_commands().items():
        yield " ".join(["passboard", command, *flags])


def takes_every_call(old_parameters, thing):
    old = inspect.signature(eval(f"lambda {old_parameters}: 0")).parameters.values()
    new = inspect.signature(thing)
    positions = [p.name for p in old if p.kind in BY_POSITION]
    keywords = [p.name for p in old if p.kind is Parameter.KEYWORD_ONLY]
    required = [p.name for p in old if p.default is p.empty and p.kind not in VARIADIC]
    try:
        new.bind(*positions, **dict.fromkeys(keywords))
        new.bind(**dict.fromkeys(positions + keywords))
        new.bind(**dict.fromkeys(required))
    except TypeError:
        return False
    kinds = {p.kind for p in new.parameters.values()}
    same_order = list(new.parameters)[: len(positions)] == positions
    return same_order and all(p.kind in kinds for p in old if p.kind in VARIADIC)


def breaks(lines):
    flags = flags_of_commands()
    for line in lines:
        if line.startswith("passboard "):
            _, command, *old_flags = line.split()
            if command not in flags:
                yield f"passboard {command} is gone"
            for flag in sorted(set(old_flags) - set(flags.get(command, old_flags))):
                yield f"passboard {command} --{flag} is gone"
        elif not line.startswith(" "):
            path, module = line, None
            try:
                module = importlib.import_module(path)
            except ImportError:
                yield f"{path} is gone"
        elif module:
            name, is_called, parameters = line.strip().removesuffix(")").partition("(")
            try:
                thing = functools.reduce(getattr, name.split("."), module)
            except AttributeError:
                yield f"{path}.{name} is gone"
                continue
            if is_called and not (callable(thing) and takes_every_call(parameters, thing)):
                yield f"{path}.{name}({parameters}) is now {spelled(thing)}"


if __name__ == "__main__":
    # Some modules import CompilerGym, which this makes importable.
    importlib.import_module("llvm_env.gym_compat").import_compiler_gym()
    lines = breaks(Path(sys.argv[1]).read_text().splitlines()) if sys.argv[1:] else listing()
    print(*lines, sep="\n")
