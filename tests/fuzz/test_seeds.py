"""Runs each target without atheris, so that it keeps up with the code."""

from random import Random

import pytest

from tests.fuzz.targets import TARGETS, checking, load


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_passes_its_seeds_and_can_change_them(name):
    target = load(name)
    with checking(target) as check:
        for seed in target.SEEDS:
            check(seed)
    random = Random(0)
    assert any(target.mutate(seed, random) != seed for seed in target.SEEDS)
