"""`python -m randhlo.check` compares equal work, and notices wrong values at the sizes it times."""

import dataclasses

import jax
import numpy as np
import pytest

from randhlo.check import __main__ as command
from randhlo.check import contests, timing, verify
from randhlo.check.race import compiled


@pytest.fixture(scope="module")
def by_name():
    return {contest.name: contest for contest in contests.contests(is_small=True)}


def test_jax_writes_the_same_outputs_as_we_do(by_name):
    for contest in by_name.values():
        ours, stock = (
            jax.eval_shape(program, *contest.arguments)
            for program in (contest.ours, contest.peers["JAX"])
        )
        assert ours == stock, contest.name


@pytest.mark.parametrize("name", ["dropout f32[16,1024] mask=bool", "normal [16,1024]"])
def test_one_wrong_element_of_the_last_output_is_noticed(by_name, name):
    contest = by_name[name]
    outputs = [np.array(it) for it in jax.tree.leaves(contest.ours(*contest.arguments))]
    assert list(verify.problems(contest, outputs)) == []
    outputs[-1][9, 9] = not outputs[-1][9, 9]
    (problem,) = verify.problems(contest, outputs)
    assert problem.startswith("1 of 16384 elements")


@pytest.mark.parametrize(
    ("spoil", "moment"),
    [(lambda z: z + 0.1, "mean"), (lambda z: z * 1.1, "variance"), (lambda z: z * np.nan, "mean")],
)
def test_a_wrong_law_is_noticed_though_the_reference_shares_it(by_name, spoil, moment):
    right = by_name["normal [16,1024]"]
    wrong = dataclasses.replace(right, ours=lambda key, **attrs: spoil(right.ours(key, **attrs)))
    assert f"the {moment} is off" in next(verify.problems(wrong, wrong.ours(*wrong.arguments)))


def test_several_calls_share_each_wait(by_name, monkeypatch):
    contest, events = by_name["uniform [16,1024]"], []
    ours = compiled(contest.ours, *contest.arguments)
    counted = dataclasses.replace(ours, executable=lambda key: events.append("launch"))
    monkeypatch.setattr(jax, "block_until_ready", lambda _: events.append("wait"))
    timing.row(dataclasses.replace(contest, peers={}, pytorch=None), counted, rounds=1)
    assert events[-3:] == ["launch"] * 2 + ["wait"]


def test_a_wrong_draw_fails_the_command_and_a_cpu_is_called_out(by_name, monkeypatch, capsys):
    right = by_name["uniform [16,1024]"]
    wrong = dataclasses.replace(right, ours=lambda key, **attrs: right.ours(key, **attrs) / 2)
    monkeypatch.setattr(contests, "contests", lambda is_small: [wrong])
    monkeypatch.setattr("sys.argv", ["check", "KeyFromSeed"])
    assert command.main() == 1
    output = capsys.readouterr().out
    assert "WRONG uniform" in output and "| uniform" not in output
    assert "JAX SEES NO ACCELERATOR" in output
