"""The Gymnasium environment, and the episode rules that it shares with the agents."""

import pickle
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import check_env, data_equivalence

from leaderboard import Settings, evaluate
from llvm_env.backends.llvm10.env import NativeEnv
from llvm_env.compilergym.backend import open_env
from llvm_env.errors import InputError
from llvm_env.gymnasium_env import ENV_ID, as_policy
from llvm_env.learning.episode import OBSERVATIONS
from llvm_env.learning.programl import TOKENS

PASSES = ["-sroa", "-barrier", "-simplifycfg"]
SROA, IDLE, SIMPLIFY = range(3)


def make(**given):
    return gymnasium.make(ENV_ID, **{"dataset": "crc32-v1", "flags": PASSES, **given})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observation", OBSERVATIONS)
def test_it_passes_gymnasiums_checker(observation):
    smallest = {"dataset": "starter-v1", "benchmarks": ["checksum", "wordfreq"]}
    with make(observation=observation, **smallest) as env:
        check_env(env.unwrapped)


def test_rewards_and_autophase_are_compilergyms(referee, crc32, pool):
    with make(observation="autophase", episode_len=3, render_mode="ansi") as env:
        env.reset()
        steps = [env.step(choice) for choice in (SROA, IDLE, SIMPLIFY)]
        assert env.render() == "opt -sroa -barrier -simplifycfg input.bc -o output.bc"
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(SROA)
    trace = referee.trace(crc32, [NativeEnv(crc32, pool).action_space[flag] for flag in PASSES])
    assert [step[0].tolist() for step in steps] == [
        [*autophase, left] for (_, autophase), left in zip(trace, (2, 1, 0), strict=True)
    ]
    assert sum(step[1] for step in steps) == pytest.approx((242 - trace[-1][0]) / (242 - 114))
    assert [step[2:4] for step in steps] == [(False, False), (False, False), (True, False)]


@pytest.mark.parametrize("reward", ["", "Norm", "O3", "Oz"])
def test_each_reward_is_compilergyms(crc32, reward):
    reward = f"IrInstructionCount{reward}"
    with make(reward=reward) as env, open_env(crc32) as theirs:
        env.reset()
        theirs.reset(reward_space=reward)
        for choice in (SROA, IDLE, SIMPLIFY):
            expected = theirs.step(theirs.action_space[PASSES[choice]])[1]
            assert env.step(choice)[1] == pytest.approx(expected)


def test_instcount_ir_and_programl_are_compilergyms(crc32):
    def after_sroa(observation):
        with make(observation=observation) as env:
            env.reset()
            return env.step(SROA)[0]

    with open_env(crc32) as theirs:
        theirs.step(theirs.action_space["-sroa"])
        counts, ir, graph = (theirs.observation[name] for name in ("InstCount", "Ir", "Programl"))
    assert after_sroa("InstCount").tolist() == [*counts, 44]
    shares = [counts[0] / 242, *counts[1:] / counts[0], 44 / 45]
    assert after_sroa("normalized_instcount").tolist() == pytest.approx(shares)
    assert after_sroa("ir")["ir"] == ir
    nodes, edges, links = after_sroa("programl")["graph"]
    assert len(nodes) == len(graph)
    assert [TOKENS[token] for kind, token, *_ in nodes if kind == 0] == [
        node["text"] for node in graph.nodes.values() if node["type"] == 0
    ]
    assert "other" not in {TOKENS[token] for token in nodes[:, 1]}

    # CompilerGym numbers variables and constants in another order each time.
    def described(node):
        return node["type"], node["function"], node["block"]

    ours = [tuple(node) for node in nodes[:, [0, 2, 3]].tolist()]
    assert sorted(
        (ours[a], ours[b], *edge) for (a, b), edge in zip(links, edges, strict=True)
    ) == sorted(
        (described(graph.nodes[a]), described(graph.nodes[b]), edge["flow"], edge["position"])
        for a, b, edge in graph.edges(data=True)
    )


def test_history_has_a_row_for_each_step_taken():
    with make(observation="history", episode_len=3) as env:
        assert not env.reset()[0].any()
        assert env.step(SIMPLIFY)[0].tolist() == [[0, 0, 1], [0, 0, 0]]
        assert env.step(SROA)[0].tolist() == [[0, 0, 1], [1, 0, 0]]


def test_the_graph_holds_every_instruction():
    with make(observation="graph") as env:
        observation, info = env.reset()
        assert observation["graph"].nodes.sum() == info["instructions"] == 242
        assert set(observation["graph"].edges) == {0, 1}
        observation, *_, info = env.step(SROA)
        assert observation["graph"].nodes.sum() == info["instructions"] < 242


def test_the_mask_holds_idle_passes_until_the_module_changes():
    with make() as env:
        env.reset()
        assert env.step(IDLE)[4]["action_mask"].tolist() == [1, 0, 1]
        assert env.unwrapped.action_masks().tolist() == [True, False, True]
        assert env.step(SROA)[4]["action_mask"].tolist() == [1, 1, 1]


def test_patience_counts_steps_in_a_row():
    with make(patience=2) as env:
        env.reset()
        assert [env.step(choice)[2] for choice in (IDLE, SROA, IDLE, IDLE)] == [0, 0, 0, 1]


def test_a_pickled_env_goes_on_from_the_same_state():
    with make(dataset="starter-v1", max_benchmarks=3) as env:
        env.reset(seed=1)
        env.step(SROA)
        with pickle.loads(pickle.dumps(env)) as copy:
            assert data_equivalence(copy.step(SIMPLIFY), env.step(SIMPLIFY), exact=True)
            assert data_equivalence(copy.reset(), env.reset(), exact=True)


def test_programs_are_drawn_by_seed_or_chosen_by_name():
    with make(dataset="starter-v1", benchmarks=["checksum", "sudoku"]) as env:
        drawn = {env.reset(seed=seed)[1]["benchmark"] for seed in range(12)}
        assert drawn == {"benchmark://starter-v1/checksum", "benchmark://starter-v1/sudoku"}
        assert env.reset(options={"benchmark": "regex"})[1]["benchmark"].endswith("/regex")


def test_a_split_is_seeded_and_its_sides_never_meet(starter):
    def side(split, **given):
        return make(dataset="starter-v1", split=split, **given).unwrapped.benchmarks

    train, test = side("train"), side("test")
    assert sorted(train + test) == sorted(starter) and len(test) == 3
    assert side("test", split_seed=1) != test == side("test", benchmarks=list(starter)[::-1])[::-1]
    assert set(test) < set(side("test", test_share=0.5))
    with make(dataset="starter-v1", split="test") as env:
        drawn = {env.reset(seed=seed)[1]["benchmark"].rpartition("/")[2] for seed in range(12)}
        assert drawn == set(test)
        with pytest.raises(InputError, match=f"{train[0]} is not in the test split"):
            env.reset(options={"benchmark": train[0]})


def test_a_generators_first_programs_are_its_test_split():
    with make(dataset="csmith-v0", split="train") as env, pytest.raises(InputError, match="split"):
        env.reset(options={"benchmark": "1"})


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_it_works_in_vector_environments(mode):
    envs = gymnasium.make_vec(ENV_ID, 2, mode, dataset="crc32-v1", flags=PASSES, episode_len=1)
    try:
        first, _ = envs.reset(seed=0)
        _, rewards, terminated, _, info = envs.step(np.array([SROA, IDLE]))
        assert rewards[0] > 0 == rewards[1] and terminated.all()
        assert info["action_mask"].tolist() == [[1, 1, 1], [1, 0, 1]]
        assert (envs.step(np.array([SROA, SROA]))[0] == first).all()
    finally:
        envs.close()


def test_a_policy_sees_what_training_saw(pool, crc32):
    seen = []

    def predict(observation, mask):
        seen.append(observation)
        return np.array(len(seen) - 1)

    with make(episode_len=2) as env:
        board_env = NativeEnv(crc32, pool)
        as_policy(predict, env)(board_env)
        assert data_equivalence(seen, [env.reset()[0], env.step(SROA)[0]])
    assert board_env.commandline() == "opt -sroa -barrier input.bc -o output.bc"


class Backwards(gymnasium.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.cannot_be_copied = threading.Lock()

    def action(self, action):
        return 2 - action

    def action_masks(self):
        return self.env.get_wrapper_attr("action_masks")()[::-1]


@pytest.mark.parametrize("backend", ["native", "compiler_gym"])
def test_a_policy_is_wrapped_as_in_training_and_learns_nothing_more(backend):
    def predict(observation, mask):
        seen.append((observation, mask.tolist()))
        return 2 - (SROA, IDLE, SIMPLIFY)[(len(seen) - 1) % 3]

    normalized = wrappers.NormalizeObservation(make(observation="instcount"))
    with wrappers.TimeLimit(Backwards(wrappers.FrameStackObservation(normalized, 2)), 3) as env:
        env.reset()
        env.step(2 - SROA)
        seen, policy = [], as_policy(predict, env)
        chosen = Settings(test_dataset="crc32-v1", backend=backend, n=2, validate=False)
        rows = evaluate(policy, chosen, progress=False).rows
        assert normalized.update_running_mean
        normalized.update_running_mean = False
        expected = [env.reset()[0], env.step(2 - SROA)[0], env.step(2 - IDLE)[0]]
    assert [row.commandline for row in rows] == [
        f"opt {' '.join(PASSES)} input.bc -o output.bc"
    ] * 2
    assert data_equivalence([observation for observation, _ in seen], expected * 2, exact=True)
    assert seen[2][1] == [True, False, True]


@pytest.mark.parametrize("observation", ["programl", "ir"])
def test_a_policy_sees_the_same_module_on_compilergym(crc32, observation):
    seen = []
    with make(observation=observation, episode_len=2) as env, open_env(crc32) as theirs:
        as_policy(lambda observation, _: seen.append(observation) or SROA, env)(theirs)
        assert data_equivalence(seen, [env.reset()[0], env.step(SROA)[0]], exact=True)


def test_a_policy_writes_nothing_into_the_trainings_log(pool, crc32, tmp_path):
    from stable_baselines3.common.monitor import Monitor

    with Monitor(make(episode_len=1), str(tmp_path)) as env:
        policy = as_policy(lambda *_: SROA, env)
    policy(board_env := NativeEnv(crc32, pool))
    assert len(board_env.actions) == 1


def test_bad_arguments_are_refused():
    for given in (
        *({"observation": "x"}, {"flags": ["-O3"]}, {"episode_len": 0}, {"dataset": "x"}),
        *({"reward": "x"}, {"split": "x"}, {"split": "test"}, {"split": "test", "test_share": 1}),
    ):
        with pytest.raises(InputError):
            make(**given)
    with make().unwrapped as env:
        env.reset()
        for action in (-1, 3, 0.5):
            with pytest.raises(ValueError, match="from 0 to 2"):
                env.step(action)
    with pytest.raises(InputError, match="not a SyncVectorEnv"):
        as_policy(print, gymnasium.make_vec(ENV_ID, 1, "sync", dataset="crc32-v1"))
