"""The arithmetic under the charts."""

from itertools import combinations
from random import Random

import numpy as np
import pytest

from tenure.api.web.charts import Axis
from tenure.api.web.rows import MOST_ROWS, deal, pack


def random_spans(count):
    random = Random(1)
    starts = sorted(random.randrange(-200, 1200) for _ in range(count))
    return [(start, start + random.randrange(1, 300), random.choice((0.1, 0.25, 1))) for start in starts]


def test_levels_are_the_means_of_what_is_held_in_each_slice():
    spans = random_spans(50)
    levels = Axis(0, 1000).levels(*map(np.array, zip(*spans, strict=True)), np.zeros(50, int), (1, 10))
    held = [sum(amount for start, end, amount in spans if start <= time < end) for time in range(1000)]
    assert levels[0] == pytest.approx(np.reshape(held, (10, 100)).mean(axis=1))


def test_packed_jobs_get_their_height_and_never_overlap():
    spans = random_spans(80)
    packed = list(zip(spans, pack(spans), strict=True))
    for (_, _, height), bands in packed:
        assert sum(high - low for low, high in bands) == pytest.approx(height, abs=1e-4)
    for (earlier, ours), (later, theirs) in combinations(packed, 2):
        if later[0] < earlier[1]:
            assert all(min(a[1], b[1]) - max(a[0], b[0]) < 1e-4 for a in ours for b in theirs)


@pytest.mark.parametrize("pattern", ["gpu-{}", "rack{}-node", "cloud@{}"])
def test_any_cluster_is_dealt_in_order_into_few_rows(pattern):
    names = [pattern.format(number) for number in range(1, 1001)]
    rows = deal(set(names))
    assert len(rows) <= MOST_ROWS
    assert [name for row in rows for name in row] == names
