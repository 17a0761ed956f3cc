"""The intervals, against the binomial in whole numbers, published values and simulation."""

from functools import partial
from math import comb, inf, isnan
from random import Random

import pytest

from experiments.experiment import Estimate, difference, estimate, share
from experiments.plotting import caption_of


def covered(truth, estimates):
    hits = [low <= truth <= high for _, low, high in estimates]
    return sum(hits) / len(hits)


@pytest.mark.parametrize(
    ("trials", "percent"), [(6, 50), (12, 50), (100, 50), (100, 95), (150, 95), (1000, 99)]
)
def test_an_interval_is_the_narrowest_whose_ends_each_miss_at_most_once_in_forty(trials, percent):
    def chance_of_fewer_below_than(rank):
        ways = (comb(trials, k) * percent**k * (100 - percent) ** (trials - k) for k in range(rank))
        return sum(ways) / 100**trials

    _, low, high = estimate(range(1, trials + 1), percent)
    assert chance_of_fewer_below_than(low) <= 0.025 < chance_of_fewer_below_than(low + 1)
    assert chance_of_fewer_below_than(high - 1) < 0.975 <= chance_of_fewer_below_than(high)


def test_an_interval_covers_the_percentile_of_a_skewed_distribution():
    random, truth = Random(1), 0.05**-0.5  # Pareto's P95
    draws = ([random.paretovariate(2) for _ in range(150)] for _ in range(1000))
    assert 0.95 <= covered(truth, (estimate(draw, 95) for draw in draws)) <= 0.99


def test_an_interval_is_open_where_trials_are_too_few_or_failed():
    assert estimate([3, 1, 2]) == (2, -inf, inf)
    assert estimate([1] * 95 + [None] * 5, 95) == (1, 1, inf)
    assert estimate([1, 2, 3, 4, 5, 6, None], more_is_better=True) == (3, -inf, 6)
    assert isnan(estimate([1]).low) and isnan(estimate([]).value)
    with pytest.raises(ValueError, match="percent"):
        estimate([1], 100)


def test_pairing_covers_the_difference_and_finds_one_that_the_trials_spread_hides():
    random, paired, apart = Random(2), [], 0
    for _ in range(1000):
        losses = [100 * random.paretovariate(1) for _ in range(30)]
        ours = [time + random.gauss(-5, 2) for time in losses]
        paired.append(difference(ours, losses))
        apart += estimate(ours).high < estimate(losses).low
    assert 0.94 <= covered(-5, paired) <= 0.98  # 95.7% in theory
    assert all(each.high < 0 for each in paired) and not apart


def test_in_a_difference_a_failure_is_worse_than_any_result_and_level_with_a_failure():
    assert difference([None] * 6, [1] * 6) == (inf, inf, inf)
    assert difference([None] * 6, [1] * 6, more_is_better=True).high == -inf
    assert difference([1, 1, 1, None, None, None], [2, 2, None, None, None, 1]) == (-1, -inf, inf)


@pytest.mark.parametrize(("chance", "trials"), [(0.02, 100), (0.5, 40), (0.9, 20)])
def test_the_interval_of_a_share_covers_it(chance, trials):
    random = Random(3)
    counts = (sum(random.random() < chance for _ in range(trials)) for _ in range(1000))
    assert 0.95 <= covered(chance, (share(count, trials) for count in counts)) < 1


def test_the_ends_of_a_share_leave_one_chance_in_forty_beyond_the_count():
    _, low, high = share(3, 20)
    assert sum(comb(20, k) * high**k * (1 - high) ** (20 - k) for k in range(4)) == pytest.approx(
        0.025, abs=1e-6
    )
    assert low == pytest.approx(1 - share(17, 20).high)
    assert share(0, 10) == pytest.approx((0, 0, 1 - 0.025**0.1))


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((1.26, -0.01, 3), "1.3 [0.0, 3.0]"),
        ((1, 1, 1), "1.0"),
        ((1,), "1.0"),
        ((1, -inf, inf), "1.0 [?]"),
        ((inf, 2, inf), "- [2.0, ∞]"),
        ((inf, inf, inf), "-"),
    ],
)
def test_an_estimate_is_one_cell(numbers, text):
    assert Estimate(*numbers).show(1) == text


def test_a_caption_is_the_docstring_of_the_function_that_draws():
    def draw(size, table):
        """What to
        see."""

    assert caption_of(partial(draw, 1)) == "What to see."
    assert caption_of(partial(lambda size, table: None, 1)) == ""
