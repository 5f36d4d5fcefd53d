"""Keeps every module path and name of earlier releases importable.

A line reads `OLD HOME: NAME NAME=NEW_NAME -> NEW HOME`.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_ROOT = Path(__file__).absolute().parents[1]
_MODULES = """
llvm_env: cache whole_files lifetime -> llvm_env.system
llvm_env: toolchain_setup=install object_size -> llvm_env.toolchain
llvm_env: pool states engine_process=process observations -> llvm_env.native
llvm_env: gym_backend=backend gym_compat=compat gym_datasets=served_datasets -> llvm_env.compilergym
llvm_env: gym_metered=metered gym_service=service -> llvm_env.compilergym
llvm_env: referee referee_process agreement -> llvm_env.compilergym
llvm_env: episode program_source -> llvm_env.learning
llvm_env.datasets: archive user_files -> llvm_env.system
llvm_env.datasets: build_cache c_compiler modules tools -> llvm_env.toolchain
search: climb confirm mutation priors learn_priors -> search.refine
agents: actor_critic graph_ppo ppo reinforce reinforce_pyro -> agents.families
agents: networks graph_network objectives -> agents.families
agents: training_log=log training_state=state history plan -> agents.training
agents: guided_search=search trials -> agents.guided
leaderboard: arithmetic record record_file csv_reader csv_numbers -> leaderboard.records
leaderboard: sequence_file run_command -> leaderboard.records
leaderboard: entry entry_files verdict_file caveats intervals published -> leaderboard.board
leaderboard: evaluation -> leaderboard.harness
leaderboard: validation submission regression drift -> leaderboard.checks
leaderboard: optimization check_command -> leaderboard.optimize
leaderboard: validation_report -> leaderboard.report
leaderboard.harness: store -> leaderboard.records
leaderboard.harness: drop_in script_flags policy_pickle run_flags -> leaderboard.harness.scripts
leaderboard.harness: ray_connection=connection ray_executor=executor -> leaderboard.harness.ray
leaderboard.harness: ray_node=node parcel -> leaderboard.harness.ray
leaderboard.report: standings -> leaderboard.board
leaderboard.report: board=tables -> leaderboard.report
leaderboard.report: rebuild -> leaderboard
leaderboard.cli: report_flags=output -> leaderboard.cli.flags
"""
# Here the old home is a module's present path.
_NAMES = """
llvm_env.native: NativeEnv Benchmark NotOnNativeEngine -> llvm_env.native.env
llvm_env.behaviour.outcome: Outcome=Conduct -> llvm_env.behaviour.outcome
llvm_env.behaviour.build: BuildUnfinished=MachineFault -> llvm_env.behaviour.limited_run
search.refine: refine Ideas -> search.refine.policy
agents.training: train -> agents.training.loop
agents.guided.search: Outcome=SearchResult -> agents.guided.search
leaderboard.harness.jobs: Outcome=JobResult -> leaderboard.harness.jobs
leaderboard.harness.progress: Estimate=TimeLeft -> leaderboard.harness.progress
leaderboard.harness.scripts.run_flags: run_from_flags -> leaderboard.cli.run
leaderboard.report.sheet: counted -> llvm_env.wording
leaderboard.report.sheet: to_html=sheet_html -> leaderboard.report.page.board_page
"""


def _table(text: str) -> dict[str, dict[str, tuple[str, str]]]:
    """Old home -> old name -> (new home, new name)."""
    table: dict[str, dict[str, tuple[str, str]]] = {}
    for old_home, *names, _, new_home in map(str.split, text.strip().splitlines()):
        for old, _, new in (name.partition("=") for name in names):
            table.setdefault(old_home[:-1], {})[old] = new_home, new or old
    return table


_moved_modules, _moved_names = _table(_MODULES), _table(_NAMES)


class _Alias(SourceFileLoader):
    """Gives the very module at the new path, which is this loader's `path`."""

    def get_code(self, name: str) -> CodeType:
        # For `python -m OLD_PATH`.
        code = f"import runpy; runpy.run_module({self.path!r}, run_name='__main__', alter_sys=True)"
        return compile(code, name, "exec")

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = importlib.import_module(self.path)


class _WithFormerNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        def former(name: str) -> Any:
            if name == "__all__":  # For `import *`.
                return [n for n in (*vars(module), *_moved_names[self.name]) if n[0] != "_"]
            if name not in _moved_names[self.name]:
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            home, new_name = _moved_names[self.name][name]
            return getattr(importlib.import_module(home), new_name)

        vars(module)["__getattr__"] = former
        super().exec_module(module)


class Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, *_: Any) -> ModuleSpec | None:
        home, _dot, own_name = name.rpartition(".")
        moved_to = _moved_modules.get(home, {}).get(own_name)
        if not moved_to and name not in _moved_names:
            return None
        # A user may have a package named `search` or `agents`.
        ours = _ROOT.joinpath(*home.split(".")).resolve()
        if ours not in (Path(folder).resolve() for folder in path or ()):
            return None
        spec = PathFinder.find_spec(name, path)
        if moved_to and not spec:
            return ModuleSpec(name, _Alias(name, ".".join(moved_to)))
        if spec and not moved_to and type(spec.loader) is SourceFileLoader:
            spec.loader = _WithFormerNames(name, spec.loader.path)
        return spec
