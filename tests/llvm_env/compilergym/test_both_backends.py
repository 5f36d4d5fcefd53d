"""What code written for CompilerGym does with an env, on each back end."""

import dataclasses
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from llvm_env.actions import parse_flags
from llvm_env.budget import Meter
from llvm_env.compilergym.compat import import_compiler_gym
from llvm_env.datasets import select_programs
from llvm_env.program import Invocation, RunSpec
from llvm_env.tracks import INSTCOUNT
from tests import ROOT

SROA, GVN, REG2MEM = parse_flags(["-sroa", "-gvn", "-reg2mem"])
GAIN = (242 - 124) / (242 - 114)
MISCOMPILED = ROOT / "tests/data/miscompiled"


@pytest.fixture(scope="module", params=["native", "compiler_gym"])
def backend(request):
    with closing({**INSTCOUNT.backends, **INSTCOUNT.drop_ins}[request.param](1)) as backend:
        yield backend


@pytest.fixture
def env(backend, crc32):
    with backend.open(crc32, Meter()) as env:
        env.observation_space = "Autophase"
        yield env


@pytest.fixture
def gym():
    import_compiler_gym()
    import gym

    return gym


def test_compiler_gyms_wrappers(env):
    from compiler_gym import wrappers

    wrapped = wrappers.ConstrainedCommandline(env.fork(), flags=["-gvn", "-sroa"])
    wrapped = wrappers.CommandlineWithTerminalAction(wrapped)
    wrapped = wrappers.CycleOverBenchmarks(wrapped, [str(env.benchmark)])
    with wrappers.Counter(wrapped) as wrapped:
        assert wrapped.reset().shape == (56,)
        assert wrapped.step(1)[1:3] == (GAIN, False)
        assert wrapped.step(2)[2] and wrapped.counters["step"] == 2
        assert wrapped.state.commandline == "opt -sroa input.bc -o output.bc"


def test_a_time_limit_stays_with_its_env(env, gym):
    from compiler_gym.wrappers import TimeLimit

    limited = TimeLimit(env, max_episode_steps=2)
    limited.reset()
    assert [limited.step(SROA)[2] for _ in range(2)] == [False, True]
    assert gym.spec("llvm-ic-v0").max_episode_steps is None


def test_gyms_wrappers_return_four_values(env, gym):
    class Doubled(gym.RewardWrapper):
        def reward(self, reward):
            return 2 * reward

    class Negated(gym.ObservationWrapper):
        def observation(self, observation):
            return -observation

    wrapped = gym.wrappers.FrameStack(Negated(Doubled(env)), 3)
    wrapped = gym.wrappers.RecordEpisodeStatistics(gym.wrappers.TimeLimit(wrapped, 2))
    wrapped.seed(0)
    assert np.array(wrapped.reset())[:, 51].tolist() == [-242] * 3
    frames, reward, done, info = wrapped.step(SROA)
    assert (frames[2][51], reward, done) == (-124, 2 * GAIN, False)
    assert set(info) == {"action_had_no_effect", "new_action_space"}
    _, _, done, info = wrapped.step(SROA)
    assert done and info["TimeLimit.truncated"] and info["episode"]["l"] == 2

    normalized = gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(env))
    assert normalized.reset().shape == (56,) and len(normalized.step(SROA)) == 4


def test_gyms_vector_env_returns_four_values(env, gym):
    makers = [lambda n=n: gym.wrappers.TimeLimit(env.fork(), n) for n in (1, 2)]
    with closing(gym.vector.SyncVectorEnv(makers)) as envs:
        assert envs.reset().shape == (2, 56)
        observations, rewards, dones, infos = envs.step([SROA, SROA])
    assert (observations[:, 51].tolist(), rewards.tolist()) == ([242, 124], [GAIN, GAIN])
    assert dones.tolist() == [True, False] and infos[0]["terminal_observation"][51] == 124
    assert infos[1] == {"action_had_no_effect": False, "new_action_space": False}


def test_gyms_wrappers_still_return_five_values_around_a_newer_env(env, gym):
    newer = gym.wrappers.compatibility.EnvCompatibility(env)
    wrapped = gym.wrappers.TimeLimit(gym.wrappers.TransformObservation(newer, len), 1)
    assert wrapped.reset() == (56, {})
    assert wrapped.step(SROA)[:4] == (56, GAIN, False, True)


def test_an_action_is_any_integer_of_numpy(env):
    from compiler_gym.wrappers import CompilerEnvWrapper

    assert env.step(np.int64(SROA))[1] == GAIN
    env.step(np.uint8(GVN))
    CompilerEnvWrapper(env).step(np.array(SROA))
    env.multistep(np.array([GVN, SROA]))
    assert env.actions == [SROA, GVN, SROA, GVN, SROA]
    assert {type(action) for action in env.actions} == {int}


def test_validate_runs_the_program(backend):
    from compiler_gym.wrappers import ValidateBenchmarkAfterEveryStep

    *sound, breaking = parse_flags((MISCOMPILED / "sequence.txt").read_text().split())
    with backend.open(*select_programs(MISCOMPILED), Meter()) as env:
        env.multistep(sound)
        result = env.validate()
        assert result.okay() and result.benchmark_semantics_validated
        assert ValidateBenchmarkAfterEveryStep(env, -5).step(breaking)[1:3] == (-5, True)
        result = env.validate()
        assert not result.okay() and result.error_details == "broken (prints different output)"


def test_validate_says_that_it_lacks_cbenchs_inputs(backend, crc32):
    program = dataclasses.replace(crc32, dataset="cbench-v1", run=RunSpec(unavailable="no inputs"))
    with backend.open(program, Meter()) as env, pytest.warns(match="not checked: no inputs"):
        assert not env.validate().benchmark_semantics_validated


def test_runtime_times_a_run_with_its_files_and_arguments(backend, crc32, tmp_path):
    from compiler_gym.wrappers import RuntimePointEstimateReward

    log = tmp_path / "my log"
    command = '{} "$NAME" >>"$LOG" && cat >>"$LOG"'
    files = (*crc32.run.invocations[0].files, ("a line", b"read\n"))
    variables = (("NAME", "input.bin"), ("LOG", str(log)))
    run = Invocation(files=files, stdin="a line", env=variables, command=command)
    program = dataclasses.replace(crc32, name="logged", run=RunSpec((run,)))
    with backend.open(program, Meter()) as env:
        timed = RuntimePointEstimateReward(env.fork(), runtime_count=2, warmup_count=1)
        timed.reset()
        assert not timed.step(SROA)[2]
        assert timed.observation["Runtime"].shape == (2,)
        timed.close()
    lines = log.read_text().splitlines()
    assert len(lines) == 18 and lines[0].endswith("4096 input.bin") and lines[1] == "read"


def test_the_service_keeps_a_commands_end_pending_and_the_command_does_not(
    backend, crc32, tmp_path
):
    log = tmp_path / "masks"
    # The shell has taken the place of the service's child.
    command = 'exec grep -h SigBlk /proc/self/status /proc/$PPID/status >"$LOG"'
    run = Invocation(env=(("LOG", str(log)),), command=command)
    program = dataclasses.replace(crc32, name="masked", run=RunSpec((run,)))
    with backend.open(program, Meter()) as env:
        env.observation["Runtime"]
    masks = [int(line.split()[1], 16) for line in log.read_text().splitlines()]
    assert [mask >> (signal.SIGCHLD - 1) & 1 for mask in masks] == [0, 1]


def test_a_program_that_does_not_link_loads_and_says_why_it_has_no_runtime(backend, crc32):
    run = dataclasses.replace(crc32.run, link_flags=("-lnowhere",))
    with backend.open(dataclasses.replace(crc32, name="unlinked", run=run), Meter()) as env:
        assert env.observation["ObjectTextSizeBytes"] > 0
        with pytest.raises(import_compiler_gym().errors.ServiceError, match="-lnowhere"):
            env.observation["Runtime"]


def test_forks_on_threads_get_their_own_object_sizes(env):
    forks = [env.fork() for _ in range(3)]
    for fork, action in zip(forks, (SROA, GVN, REG2MEM), strict=True):
        fork.step(action)

    def size(fork):
        return fork.observation["ObjectTextSizeBytes"]

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(size, forks)) == list(map(size, forks))
