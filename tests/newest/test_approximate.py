"""`method="approximate"`, which only the newest JAX has, under `install(same_values=False)`."""

import pytest
from jax import random
from numpy.testing import assert_array_equal

import randhlo.jax as rj


@pytest.mark.parametrize("sampler", [random.gamma, random.poisson])
def test_jaxs_approximate_method_is_our_direct_one(sampler):
    key = random.key(3)
    with rj.installed(same_values=False):
        assert_array_equal(sampler(key, 2.5, (99,), method="approximate"), sampler(key, 2.5, (99,)))
