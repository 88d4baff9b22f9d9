"""All that a run takes from outside: chance, and time."""

import random
from collections import Counter
from datetime import UTC, datetime

from tenure.domain.times import SECOND, from_datetime

# Some runs cross into a new month, and so into a new budget.
_START = from_datetime(datetime(2027, 2, 28, 23, 50, tzinfo=UTC))


class Dice(random.Random):
    """`elapsed` is true time, which only goes forward. The servers' clock is off from it by `skew`."""

    def __init__(self, seed):
        super().__init__(seed)
        self.is_stormy = False
        self.elapsed = self.skew = 0
        self.seen = Counter()
        self.story = []

    def clock(self):
        return _START + self.elapsed + self.skew

    def pick(self, *choices):
        return self.choice(choices)

    def chance(self, probability):
        return self.random() < probability

    def after(self, *seconds):
        return self.elapsed + self.choice(seconds) * SECOND

    def befalls(self, fault, probability):
        if is_struck := self.is_stormy and self.chance(probability):
            self.note(fault)
        return is_struck

    def note(self, what, detail=""):
        self.seen[what] += 1
        self.story.append((self.elapsed, what, detail))
