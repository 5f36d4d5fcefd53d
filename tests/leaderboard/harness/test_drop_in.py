"""Code written for CompilerGym, and code that has modules named like ours."""

import json

from leaderboard import read_record

SCRIPT = """
    from concurrent.futures import ThreadPoolExecutor

    import gym
    from absl import flags

    import compiler_gym.util.flags.nproc
    from agents.choice import PASSES
    from compiler_gym.envs import LlvmEnv
    from compiler_gym.leaderboard.llvm_instcount import eval_llvm_instcount_policy
    from search import best_of

    flags.DEFINE_float("epsilon", 0, "Its own.")
    flags.DEFINE_integer("search_time", 60, "Its own, and a name of ours.")
    flags.DEFINE_string("jobs", "anything", "A name of ours, with another meaning.")
    FLAGS = flags.FLAGS


    def policy(env: LlvmEnv) -> None:
        assert isinstance(env, LlvmEnv)
        print("flags:", FLAGS.epsilon, repr(FLAGS.search_time), FLAGS.jobs, FLAGS.nproc, FLAGS.n)

        def gain(flag):
            with gym.make("llvm-ic-v0", benchmark=env.benchmark) as own:
                own.reset()
                return own.step(own.action_space.flags.index(flag))[1]

        with ThreadPoolExecutor(FLAGS.nproc) as threads:
            chosen = best_of(PASSES, list(threads.map(gain, PASSES)))
        env.step(env.action_space.flags.index(chosen))


    if __name__ == "__main__":
        eval_llvm_instcount_policy(policy)
    """
FLAGS = ("--n=1", "--max_benchmarks=1", "--nproc=2", "--epsilon=0.5", "--search_time=70")
SEEN = "flags: 0.5 70 anything 2 1"


def write_project(shell, folder):
    shell.write(f"{folder}/entry.py", SCRIPT)
    # It has no __init__.py, which would normally lose to an installed package of that name.
    shell.write(f"{folder}/agents/choice.py", "PASSES = ['-dce', '-mem2reg']")
    shell.write(f"{folder}/search.py", "best_of = lambda xs, ys: max(zip(ys, xs))[1]")


def only_row(shell):
    (row,) = read_record(shell.folder / "llvm_instcount-results.csv").rows
    return row.commandline, row.error


def test_exec_runs_a_compiler_gym_script_unchanged(shell, tiny):
    write_project(shell, "entry")
    command = ("exec", "entry/entry.py", f"--test_dataset={tiny}", *FLAGS)
    status, output = shell.run(*command, "--inorder", "--reward_aggregation=mean")

    assert status == 0, output
    assert only_row(shell) == ("opt -mem2reg input.bc -o output.bc", "")
    assert "StartSession" not in output
    assert SEEN in output and "Arithmetic mean reward: 0.7500" in output
    settings = read_record(shell.folder / "llvm_instcount-results.csv").header.settings
    assert (settings.policy, settings.search_time) == ("entry/entry.py:policy", 70)
    assert settings.script_flags == ("--epsilon=0.5", "--jobs=anything", "--search_time=70")
    assert "compiler_gym" in (shell.folder / "llvm_instcount-results.log").read_text()
    assert (
        json.loads((shell.folder / "validation.log.json").read_text())["rows"][0]["reward"] == 0.75
    )
    shell.assert_nothing_is_left()

    status, output = shell.run(*command, "--resume", "--epsilon=0.25")
    assert status == 2 and "were --epsilon=0.5 and are now --epsilon=0.25" in output


def test_a_scripts_policy_keeps_its_flags_and_modules_in_a_worker(shell, tiny):
    write_project(shell, "entry")
    command = ("exec", "entry/entry.py", f"--test_dataset={tiny}", "--timeout=500", *FLAGS)
    status, output = shell.run(*command)
    assert status == 0 and SEEN in output, output
    assert only_row(shell) == ("opt -mem2reg input.bc -o output.bc", "")


def test_a_policy_file_may_import_compiler_gym_and_its_own_agents_and_search(shell, tiny):
    write_project(shell, "entry")
    status, output = shell.run(
        "run", "--policy=entry/entry.py:policy", f"--test_dataset={tiny}", *FLAGS
    )
    assert status == 0 and SEEN in output, output
    assert only_row(shell) == ("opt -mem2reg input.bc -o output.bc", "")


def test_the_native_back_end_has_compiler_gym_too_and_keeps_its_service_quiet(shell, tiny):
    shell.write(
        "sub/my-policy.py",
        """
        from compiler_gym.envs import LlvmEnv

        def policy(env: LlvmEnv):
            env.step(env.action_space["-sroa"])
            assert env.observation["ObjectTextSizeBytes"] > 0
        """,
    )
    words = ("--policy=sub/my-policy.py:policy", "--backend=native", f"--test_dataset={tiny}")
    status, output = shell.run("run", *words, "--n=1", "--max_benchmarks=1")
    assert status == 0 and "listening on" not in output, output
    assert only_row(shell) == ("opt -sroa input.bc -o output.bc", "")


def test_built_ins_work_in_a_folder_that_has_its_own_agents_and_search(shell, tiny, monkeypatch):
    shell.write("search.py", "raise RuntimeError('the wrong search')")
    shell.write("agents/__init__.py", "raise RuntimeError('the wrong agents')")
    monkeypatch.setenv("PYTHONPATH", str(shell.folder), prepend=":")
    status, output = shell.run("run", "--policy=greedy", f"--test_dataset={tiny}", "--n=1")
    assert status == 0 and "Geomean reward: 1.0000 over 3 programs" in output, output
    assert "[1/3] a" in output and " left" in output


def test_a_scripts_nproc_is_its_share_of_the_machine(shell, tiny):
    shell.write(
        "mine.py",
        """
        from absl import flags
        from leaderboard import eval_llvm_instcount_policy

        eval_llvm_instcount_policy(lambda env: print("cores:", flags.FLAGS.nproc))
        """,
    )
    words = (f"--test_dataset={tiny}", "--n=1", "--max_benchmarks=1", "--backend=native")
    status, output = shell.run(*words, "--jobs=1024", program=["mine.py"])
    assert status == 0 and "cores: 1\n" in output, output


def test_a_script_gets_help_and_status_2_for_an_unknown_flag(shell):
    shell.write(
        "mine.py",
        """
        from absl import flags
        from leaderboard import eval_llvm_instcount_policy

        flags.DEFINE_integer("depth", 3, "How deep to look.")
        eval_llvm_instcount_policy(print)
        """,
    )
    status, output = shell.run("--help", program=["mine.py"])
    assert status == 0 and "--depth=3" in output and "--leaderboard_results" in output
    assert shell.run("--dept=2", program=["mine.py"]) == (
        2,
        "passboard: Unknown flag --dept. Did you mean --depth? See --help.\n",
    )


OWN_ENVS = """
    import argparse

    import gym

    parser = argparse.ArgumentParser()
    parser.add_argument("flag")
    parser.add_argument("--backend")


    def make():
        return gym.make("llvm-autophase-ic-v0", benchmark="crc32-v1/crc32")


    with make() as env:
        env.reset()
        action = env.action_space["-" + parser.parse_args().flag]
        print(type(env).__name__, env.step(action)[1])
    """


def test_exec_makes_a_scripts_own_envs_native_also_in_its_children(shell):
    in_children = """
    envs = gym.vector.AsyncVectorEnv([make, make], context="fork")
    print(envs.reset().shape, *envs.step([action, 0])[1])
    envs.close()
    """
    shell.write("mine.py", OWN_ENVS + in_children)
    assert shell.run("exec", "--backend", "native", "mine.py", "sroa") == (
        0,
        "NativeLlvmEnv 0.921875\n(2, 56) 0.921875 0.0\n",
    )
    shell.assert_nothing_is_left()


def test_exec_leaves_them_on_compiler_gym_when_it_is_asked_to(shell):
    shell.write("mine.py", OWN_ENVS)
    status, output = shell.run("exec", "--backend=compiler_gym", "mine.py", "sroa")
    assert status == 0 and output.startswith("LlvmEnv 0.921875\n"), output


def test_exec_runs_a_module_and_records_a_command_that_repeats_it(shell, tiny):
    write_project(shell, ".")
    shell.write("package/__main__.py", "from . import entry\nentry.main(entry.policy)")
    shell.write("package/entry.py", SCRIPT + "main = eval_llvm_instcount_policy")
    status, output = shell.run(
        "exec", "--backend=native", "-m", "package", f"--test_dataset={tiny}", *FLAGS
    )
    assert status == 0 and SEEN in output, output
    results = read_record(shell.folder / "llvm_instcount-results.csv")
    assert results.header.settings.backend == "native"
    assert results.header.command[1:4] == ("exec", "-m=package", "--backend=native")
    # Two of them on the script's own envs.
    assert results.rows[0].passes_asked == 3

    status, output = shell.run("exec", "-m=package.absent")
    assert (status, output.count("\n")) == (2, 1) and "no module 'package.absent'" in output


UTILITIES = """
    import pathlib, sys

    import gym, pydantic
    from compiler_gym.util.executor import Executor
    from compiler_gym.wrappers import SynchronousSqliteLogger

    class Config(pydantic.BaseModel):
        check = pydantic.root_validator(lambda cls, values: values)

    def reward(env):
        env.reset()
        return env.step(env.action_space["-sroa"])[1]

    with gym.make("llvm-autophase-ic-v0", benchmark="crc32-v1/crc32") as env:
        plain = reward(env)
        env.action_space.seed(0)
        with env.fork() as fork:
            draws = [[each.action_space.sample() for _ in range(9)] for each in (fork, env)]
        env.action_space.seed(0)
        assert draws[0] != draws[1] == [env.action_space.sample() for _ in range(9)]
        with SynchronousSqliteLogger(env=env, db_path=pathlib.Path("log.db")) as logged:
            print("rewards:", plain, reward(logged), Executor(type="debug").type.value)
    """


def test_exec_runs_the_executor_and_the_logger_and_a_fork_samples_by_itself(shell):
    shell.write("utilities.py", UTILITIES)
    status, output = shell.run("exec", "utilities.py")
    assert status == 0 and "rewards: 0.921875 0.921875 debug" in output, output
