"""The column tools, against plain Python."""

import numpy as np
import pytest

from tracelens_core.arrays import gather, group_rows, lookup, objects, sort_order, totals_by


@pytest.mark.parametrize("bits", [(3,), (0, 5), (2, 40, 30), (63, 1), (1, 63), (20, 20, 20, 20)])
def test_sort_order_is_pythons_stable_sort_whatever_the_keys_width(bits):
    random = np.random.default_rng(1)
    keys = [random.choice(random.integers(-(2**b), 2**b - 1, 9, endpoint=True), 3000) for b in bits]
    rows = list(zip(*(key.tolist() for key in keys), strict=True))
    assert sort_order(*keys).tolist() == sorted(range(3000), key=rows.__getitem__)


@pytest.mark.parametrize("spread", [1, 10**15])
def test_lookup_gives_the_last_position_of_dense_or_sparse_keys(spread):
    keys, wanted = np.array([5, -2, 5, 0]) * spread, np.array([5, 0, -2, 1, -3, 6, 9000]) * spread
    assert lookup(keys, wanted).tolist() == [2, 3, 1, -1, -1, -1, -1]


def test_gather_fills_in_what_is_missing():
    assert gather(objects("ab"), np.array([1, -1, 0]), None).tolist() == ["b", None, "a"]
    assert gather(np.zeros(0, int), np.array([-1])).tolist() == [-1]


def test_rows_are_grouped_and_totalled_by_first_sight():
    names = objects(["b", None, "b", "a", None])
    number, first = group_rows(names, np.array([1, 1, 2, 1, 1]))
    assert (number.tolist(), first.tolist()) == ([0, 1, 2, 3, 1], [0, 1, 2, 3])
    assert list(totals_by(names, np.array([1, 9, 2, 4, 9])).items()) == [("a", 4), ("b", 3)]


def test_keys_need_not_be_integers():
    assert sort_order(np.linspace(1, 0, 2000)).tolist() == list(range(2000))[::-1]
    assert lookup(objects("ab"), objects("bc")).tolist() == [1, -1]


@pytest.mark.parametrize("bits", [(2, 2), (30, 30, 30, 30), (62, 3), (63, 63)])
def test_rows_are_told_apart_whatever_the_columns_width(bits):
    random = np.random.default_rng(2)
    columns = [random.choice([-(2**b), 0, 2**b - 1], 500) for b in bits]
    numbers = {}
    rows = zip(*(column.tolist() for column in columns), strict=True)
    assert group_rows(*columns)[0].tolist() == [numbers.setdefault(r, len(numbers)) for r in rows]
