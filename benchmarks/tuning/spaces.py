"""Search spaces that were measured in full, replayed with noise."""

import numpy as np
import pandas as pd

from kernwatch.workers.pipeline.tuning.search import BATCH, LEADERS, Search
from kernwatch.workers.pipeline.tuning.space import Space


class Recorded:
    """A CSV file with a column for each axis, then one whose name starts with `time`.

    A missing row is illegal, and one with no time failed.
    """

    def __init__(self, path):
        self.name = path.name.partition(".")[0]
        table = pd.read_csv(path)
        timed = next(index for index, name in enumerate(table.columns) if name.startswith("time"))
        axes = {name: sorted(table[name].unique().tolist()) for name in table.columns[:timed]}
        choices = [np.searchsorted(values, table[name]) for name, values in axes.items()]
        shape = tuple(map(len, axes.values()))
        places, legal = np.ravel_multi_index(choices, shape), np.zeros(np.prod(shape), bool)
        legal[places] = True
        self.space = Space(axes, legal)
        self.times = dict(zip(places.tolist(), table.iloc[:, timed].fillna(np.inf), strict=True))
        self.best = min(self.times.values())


class Replay:
    """One search's view of a recorded space. Trying a variant again gives the same time, and costs nothing."""

    def __init__(self, recorded, seed, noise):
        self.recorded, self.space, self.seen = recorded, recorded.space, {}
        self._rng = np.random.default_rng([seed, 1])
        times = np.array(list(recorded.times.values())) * np.exp(self._rng.normal(0, noise, len(recorded.times)))
        self.noisy = dict(zip(recorded.times, times.tolist(), strict=True))

    def time(self, place):
        return self.seen.setdefault(place, self.noisy[place])

    def outcome(self, evaluations, race_noise):
        """The winner's true time over the true best, after a race among the leaders of the first `evaluations`."""
        first = dict(list(self.seen.items())[:evaluations])
        times = np.array([self.recorded.times[place] for place in sorted(first, key=first.get)[:LEADERS]])
        raced = times * np.exp(self._rng.normal(0, race_noise, len(times)))
        return times[raced.argmin()] / self.recorded.best


def kernwatch(replay, evaluations, seed):
    search = Search(replay.space, seed)
    while len(replay.seen) < evaluations and (places := search.ask(BATCH)):
        for place in places:
            search.tell(place, replay.time(place))
