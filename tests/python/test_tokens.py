"""Categorical, FilterLogits and VerifyDraft as a server uses them, against a sort in NumPy."""

import functools
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from tiers import by_default

import randhlo
import randhlo.jax as rj

KEY = jax.random.key(23)
ROWS = 24
# These reach each kind of pool, and several chunks of a deep one.
SETTINGS = {
    "temperature": np.resize(np.float32([1, 0.5, 2, 1, 0, 1, np.inf]), ROWS),
    "top_k": np.resize(np.int32([0, 40, 0, 700, -1, 1, 0, 65, 0, 0, 64]), ROWS),
    "top_p": np.resize(np.float32([0.9, 0.61, 1, 0.31, 0.97]), ROWS),
    "min_p": np.resize(np.float32([0, 0, 0, 0.02]), ROWS),
}


def logits_of(classes, dtype=np.float32, rows=ROWS):
    rng = np.random.default_rng(classes)
    logits = rng.normal(size=(rows, classes)) * rng.uniform(0.3, 3, (rows, 1))
    logits[2] = np.round(logits[2])
    logits[:, 3::7] = -np.inf
    return jnp.asarray(logits, dtype)


def by_sorting(row, temperature=1, top_k=0, top_p=1, min_p=0):
    row = np.asarray(row, float)
    count = 1 if temperature == 0 else top_k if top_k > 0 else None
    order = np.argsort(-row, stable=True)[:count]
    order = order[row[order] > -np.inf]
    scores = (row[order] - row[order[0]]) / (float(temperature) or 1)
    weights = np.exp(scores)
    is_kept = (np.cumsum(weights) - weights < top_p * weights.sum()) | (top_p == 1)
    is_kept &= weights >= min_p
    found = np.full(row.shape, -np.inf)
    found[order[is_kept]] = special.log_softmax(scores[is_kept])
    return found


def expected_law(logits, settings):
    each = ({name: values[row] for name, values in settings.items()} for row in range(len(logits)))
    return np.array([by_sorting(row, **own) for row, own in zip(logits, each, strict=True)])


WIDTHS = [(5001, "bfloat16"), (9000, "float32"), (7, "float32"), (300, "float16"), (70, "float64")]


@pytest.mark.parametrize("width", by_default(WIDTHS, *WIDTHS[:3]), ids=str)
def test_filter_logits_is_the_law_of_a_sort(width):
    classes, dtype = width
    with jax.enable_x64(dtype == "float64"):
        logits = logits_of(classes, dtype)
        found = rj.filter_logits(logits, **SETTINGS)
        assert_allclose(found, expected_law(logits, SETTINGS), 1e-5, 1e-5)


@pytest.mark.parametrize("classes", by_default([6, 300, 20000], 300))
def test_probabilities_that_add_up_to_top_p_reach_it(classes):
    rows, rng = 300, np.random.default_rng(0)
    logits, top_p = np.full((rows, classes), -np.inf, np.float32), np.zeros(rows, np.float32)
    counts = rng.integers(1, 5, rows)
    for row, count in enumerate(counts):
        percents = 1 + rng.multinomial(95, rng.dirichlet([1] * 5))
        logits[row, rng.choice(classes, 5, replace=False)] = np.log(percents / 100)
        top_p[row] = np.sort(percents)[-count:].sum() / 100
    is_kept = np.isfinite(rj.filter_logits(logits, top_p=top_p))
    assert_array_equal(is_kept.sum(1), counts)
    for key in jax.random.split(KEY, (20, rows)):
        assert is_kept[range(rows), rj.categorical(key, logits, top_p=top_p)].all()


def test_the_search_ends_on_rows_that_give_it_nothing_to_go_by():
    logits = np.zeros((8, 5000), np.float32)
    logits[1, 1000:] = -1e30
    logits[2, ::9] = np.inf
    logits[3] = np.arange(5000) * 1e34
    logits[4] = -np.arange(5000.0) / 100
    logits[5, 77] = 20
    # The first guess comes from a sample of each row, which here holds all of its weight, or none.
    is_sampled = np.arange(5000) % 128 < 16
    logits[6:] = np.where([is_sampled, ~is_sampled], np.sin(np.arange(5000)), -np.inf)
    for top_p in 0.3001, 0.9999:
        found = np.asarray(rj.filter_logits(logits, top_p=np.float32([top_p] * 8)))
        expected = [by_sorting(np.minimum(row, 1e38), top_p=top_p) for row in logits]
        assert_allclose(np.exp(found), np.exp(expected), 1e-4, 2e-6)


def test_a_key_for_each_row_is_a_request_of_its_own():
    logits, keys = logits_of(5001, "bfloat16"), jax.random.split(KEY, ROWS)
    tokens, log_probs = rj.categorical(keys, logits, return_log_prob=True, **SETTINGS)
    assert_allclose(log_probs, expected_law(logits, SETTINGS)[range(ROWS), tokens], 1e-5, 1e-5)
    alone = jax.jit(lambda key, row, own: rj.categorical(key, row, **own))
    for row in range(ROWS):
        own = {name: values[row] for name, values in SETTINGS.items()}
        assert alone(keys[row], logits[row], own) == tokens[row]


def test_a_deep_pool_draws_what_its_sorted_list_would():
    """The list's top-p loop is the plain one, so this holds the chunks to it."""
    logits = logits_of(5001)
    order = np.argsort(-logits, stable=True)[:, :700]
    ranks = rj.categorical(KEY, np.take_along_axis(logits, order, 1), top_p=0.7)
    found = rj.categorical(KEY, logits, top_k=700, top_p=0.7)
    assert_array_equal(found, order[np.arange(ROWS), ranks])


def test_an_invalid_row_spoils_only_itself():
    logits = np.array(logits_of(5001))
    settings = {"temperature": np.ones(ROWS, np.float32), "top_p": np.full(ROWS, 0.9, np.float32)}
    draw = functools.partial(rj.categorical, jax.random.split(KEY, ROWS), return_log_prob=True)
    good = draw(logits, **settings)
    logits[0, 4999], logits[1] = np.nan, -np.inf
    settings["temperature"][2], settings["top_p"][3] = -1, np.nan
    tokens, log_probs = draw(logits, **settings)
    assert tokens[:4].tolist() == [-1] * 4 and np.isnan(log_probs[:4]).all()
    assert_array_equal(tokens[4:], good[0][4:])
    assert_allclose(log_probs[4:], good[1][4:], 1e-5)
    is_nan = np.isnan(rj.filter_logits(logits, **settings))
    assert is_nan[:4].all() and not is_nan[4:].any()


def test_the_gradients_are_those_of_a_softmax_over_the_kept_classes():
    logits, settings = logits_of(40), {"temperature": np.float32([0.5, 2] * 12), "top_p": 0.8}
    weights = np.random.default_rng(0).normal(size=logits.shape).astype(np.float32)
    law = functools.partial(rj.filter_logits, **settings)
    draw = functools.partial(rj.categorical, KEY, return_log_prob=True, **settings)
    is_kept, tokens = law(logits) > -np.inf, draw(logits)[0]

    def plain(logits):
        return jax.nn.log_softmax(logits / settings["temperature"][:, None], where=is_kept)

    for ours, theirs in [
        (lambda x: jnp.where(is_kept, law(x), 0), lambda x: jnp.where(is_kept, plain(x), 0)),
        (lambda x: draw(x)[1], lambda x: plain(x)[np.arange(ROWS), tokens]),
    ]:
        found, expected = (jax.jvp(it, (logits,), (weights,))[1] for it in (ours, theirs))
        assert_allclose(found, expected, 1e-4, 1e-5)
        gradients = (jax.vjp(it, logits)[1](expected)[0] for it in (ours, theirs))
        assert_allclose(*gradients, 1e-4, 1e-5)


def collective_bytes(program):
    """The size of each collective's results."""
    pattern = r"= (.*?) (?:all-gather|all-reduce|all-to-all|collective-permute)(?:-start)?\("
    return [
        sum(
            math.prod(map(int, filter(None, sizes.split(",")))) * int(bits or 8) // 8
            for bits, sizes in re.findall(r"[a-z](\d*)\[([\d,]*)\]", types)
        )
        for types in re.findall(pattern, program.as_text())
    ]


VOCABULARIES = [(32000, "bfloat16"), (50257, "float32"), (128256, "float32"), (151936, "bfloat16")]


@pytest.mark.parametrize("vocabulary", by_default(VOCABULARIES, VOCABULARIES[0]), ids=str)
def test_logits_that_are_split_by_class_stay_where_they_are(vocabulary):
    classes, dtype = vocabulary
    mesh = jax.make_mesh((4,), ("classes",), axis_types=(AxisType.Auto,))
    logits, keys = logits_of(classes, dtype), jax.random.split(KEY, ROWS)
    layout = jax.NamedSharding(mesh, P(None, "classes"))
    # An argument's shards must be equal, so an odd vocabulary comes with padding.
    padded = jax.device_put(jnp.pad(logits, [(0, 0), (0, -classes % 4)]), layout)

    def draw(keys, logits, settings):
        return rj.categorical(keys, logits, return_log_prob=True, **settings)

    def in_shards(keys, padded, settings):
        return draw(keys, jax.lax.with_sharding_constraint(padded[:, :classes], layout), settings)

    program = jax.jit(in_shards).lower(keys, padded, SETTINGS).compile()
    assert 0 < max(collective_bytes(program)) <= 0.05 * logits.nbytes
    (tokens, log_probs), whole = (
        program(keys, padded, SETTINGS),
        jax.jit(draw)(keys, logits, SETTINGS),
    )
    assert_array_equal(tokens, whole[0])
    assert_allclose(log_probs, whole[1], 1e-5, 1e-5)


# They leave one class, none and many past the whole groups. From 20,000 on, the rows take turns.
RESTS = [(20481, "bfloat16"), (4097, "bfloat16"), (8192, "float16"), (20479, "float32")]


@pytest.mark.parametrize("width", by_default(RESTS, *RESTS[:2]), ids=str)
def test_logits_that_are_read_in_place_give_the_same_tokens(width):
    logits = logits_of(*width).at[::2, -1].set(9).at[5, -1].set(np.nan)
    keys = jax.random.split(KEY, ROWS)
    in_place, copied = (
        rj.categorical(keys, logits, return_log_prob=True, sharded=it, **SETTINGS)
        for it in (False, True)
    )
    assert {-1, width[0] - 1} < set(copied[0].tolist())
    assert_array_equal(in_place[0], copied[0])
    assert_allclose(in_place[1], copied[1], 1e-5, 1e-5)


def test_rows_that_take_turns_draw_what_they_draw_alone():
    logits, keys = logits_of(20000), jax.random.split(KEY, ROWS)
    draw = jax.jit(lambda keys, logits, settings: rj.categorical(keys, logits, **settings))
    assert "tensor<1x20000xf32>" in draw.lower(keys, logits, SETTINGS).as_text()
    rows = [
        jax.tree.map(lambda it, row=row: it[row], (keys, logits, SETTINGS)) for row in range(ROWS)
    ]
    assert_array_equal(draw(keys, logits, SETTINGS), [draw(*row) for row in rows])
    # No row takes a turn when all are greedy.
    greedy = SETTINGS | {"temperature": np.zeros(ROWS, np.float32)}
    assert_array_equal(draw(keys, logits, greedy), logits.argmax(1))


def test_only_a_program_that_stays_on_one_device_reads_the_logits_in_place():
    draw, logits = jax.jit(rj.categorical), jax.ShapeDtypeStruct((2, 5000), np.float32)
    assert "randhlo_look_up" in draw.lower(KEY, logits).as_text()
    assert "randhlo_look_up" not in jax.export.export(draw)(KEY, logits).mlir_module()


@pytest.mark.parametrize("dtype", by_default(["float32", "bfloat16"], "bfloat16"))
def test_a_draw_takes_at_most_twice_the_logits_in_scratch(dtype):
    logits = jax.ShapeDtypeStruct((ROWS, 151936), dtype)
    draw = jax.jit(lambda keys, logits, settings: rj.categorical(keys, logits, **settings))
    memory = draw.lower(jax.random.split(KEY, ROWS), logits, SETTINGS).compile().memory_analysis()
    assert memory.temp_size_in_bytes <= 2 * logits.size * logits.dtype.itemsize


def test_keys_that_are_not_one_for_each_row_are_refused():
    with pytest.raises(randhlo.Error, match=r"one for each row of \(4,\), got \(3,\)"):
        rj.categorical(jax.random.split(KEY, 3), np.zeros((4, 5)))


def test_a_setting_for_each_request_is_not_taken_for_one_for_each_step():
    logits, temperature = np.zeros((3, 3, 5)), np.float32([1, 1, 0])
    for function in rj.filter_logits, functools.partial(rj.categorical, jax.random.split(KEY, 3)):
        with pytest.raises(
            randhlo.Error, match="`temperature` must be a scalar, or have every axis"
        ):
            function(logits, temperature=temperature)
    kept = np.isfinite(rj.filter_logits(logits, temperature=temperature[:, None])).sum(-1)
    assert kept.tolist() == [[5] * 3, [5] * 3, [1] * 3]


DRAFT = np.float32([[0.5, 0.3, 0.2, 0], [0.1, 0.1, 0.4, 0.4]])
TARGET = np.float32([[0.2, 0.3, 0.1, 0.4], [0.3, 0, 0.5, 0.2], [0.7, 0.1, 0.1, 0.1]])


def follows(tokens, law):
    counts = np.bincount(tokens, minlength=len(law))
    expected = law[law > 0] / law.sum(dtype=float) * len(tokens)
    return not counts[law == 0].any() and stats.chisquare(counts[law > 0], expected).pvalue > 1e-5


@pytest.mark.parametrize("has_key_each", [False, True])
def test_verified_tokens_follow_the_target_and_those_without_the_residual_do_not(has_key_each):
    rows, rng = 20000, np.random.default_rng(1)
    drafts = np.stack([rng.choice(4, rows, p=law / law.sum()) for law in DRAFT], 1)
    drafts[::4, 1] = -1
    # The op normalises them.
    with np.errstate(divide="ignore"):
        laws = [np.broadcast_to(np.log(it) + 1, (rows, *it.shape)) for it in (DRAFT, TARGET)]
    key = jax.random.split(KEY, rows) if has_key_each else KEY
    tokens, count = map(np.array, rj.verify_draft(key, drafts, *laws))
    assert_array_equal(tokens >= 0, np.arange(3) < count[:, None])
    assert set(count[::4]) == {1, 2} and set(count[1::4]) == {1, 2, 3}
    for step, law in enumerate(TARGET.astype(float)):
        assert follows(tokens[count > step, step], law)
    for step in 0, 1:
        assert_array_equal(tokens[count > step + 1, step], drafts[count > step + 1, step])

    tokens[count == 1, 0] = rng.choice(4, (count == 1).sum(), p=TARGET[0] / TARGET[0].sum())
    assert not follows(tokens[:, 0], TARGET[0].astype(float))


def test_greedy_short_and_invalid_drafts():
    drafts = np.int32([[1, 2], [1, 0], [0, 2], [-1, -1], [1, -1], [1, 2], [1, 9], [1, -2], [1, 2]])
    draft = np.where(drafts[..., None] == np.arange(5), 0, -np.inf).astype(np.float32)
    target = np.tile(np.where(np.eye(5)[[1, 2, 4]], 0, -np.inf).astype(np.float32), (9, 1, 1))
    # What lies past a draft's end does not count.
    draft[4, 1] = target[4, 2] = target[5, 2, 0] = draft[8, 1, 3] = np.nan
    draft[6:8] = draft[0]
    tokens, count = rj.verify_draft(KEY, drafts, draft, target)
    expected = [[1, 2, 4], [1, 2, -1], [1, -1, -1], [1, -1, -1], [1, 2, -1], *[[-1] * 3] * 4]
    assert (tokens.tolist(), count.tolist()) == (expected, [3, 2, 1, 1, 2, 0, 0, 0, 0])
    tokens, count = rj.verify_draft(KEY, drafts[:2, :0], draft[:2, :0], target[:2, :1])
    assert (tokens.tolist(), count.tolist()) == ([[1], [1]], [1, 1])
