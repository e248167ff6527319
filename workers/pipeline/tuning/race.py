"""Fresh paired runs among a search's leaders, since the best of hundreds of short timings is partly luck."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernwatch.workers.pipeline.timing import Glance
from kernwatch.workers.pipeline.tuning.search import LEADERS, Search
from kernwatch.workers.pipeline.tuning.trials import Trials, ratio, verdict
from kernwatch.workers.pipeline.work import Finding

_HEAT = Glance(blocks=8, hopeless=1.2)
_FINALISTS = 8
_IN_THE_RUNNING = 1.05  # of the heat's best time
_MOST_FINALS = 3
_FINAL_BUDGET = 1 / 4
"""A fraction of `--budget`. Leaders often differ by about the threshold, which no budget could decide."""


@dataclass
class Outcome:
    place: int
    winner: Finding
    ties: list[int]
    baseline: Finding | None = None
    """The baseline variant's finding, if it works and is not the winner itself."""


def race(trials: Trials, search: Search, baseline: int) -> Outcome | None:
    """None where no variant works. The baseline variant wins unless another is shown to be faster."""
    while leaders := [place for place in search.leaders(len(search.times)) if place not in trials.failures][:LEADERS]:
        heat = _heat(trials, leaders)
        field = [place for place, time in heat.items() if time <= _IN_THE_RUNNING * min(heat.values())][:_FINALISTS]
        if field and (outcome := _final(trials, field)) and (outcome := _against_baseline(trials, outcome, baseline)):
            return outcome
    return None


def _heat(trials: Trials, places: Sequence[int]) -> dict[int, float]:
    """Each variant's time relative to the first, best first. Empty if the first failed."""
    found = trials.against_first(places, replace(trials.work.method, glance=_HEAT))
    times = {place: ratio(finding) or 1 for place, finding in found.items() if places[0] in found}
    return dict(sorted(times.items(), key=lambda item: item[1]))


def _final(trials: Trials, field: list[int]) -> Outcome | None:
    method = replace(trials.work.method, budget_s=trials.work.method.budget_s * _FINAL_BUDGET)
    for finals in range(1, _MOST_FINALS + 1):
        champion, found = field[0], trials.against_first(field, method)
        if champion not in found:
            return None
        field = sorted(
            (one for one in found if verdict(found[one]) != "slower"), key=lambda one: ratio(found[one]) or 1
        )
        if finals == _MOST_FINALS or not any(verdict(found[one]) == "faster" for one in field):
            break
    return Outcome(champion, found[champion], [place for place in field if place != champion])


def _against_baseline(trials: Trials, final: Outcome, baseline: int) -> Outcome | None:
    """Measures the gain afresh. The earlier comparisons chose the winner, so they are biased in its favour."""
    if baseline == final.place or baseline in trials.failures:
        return final
    found = trials.against_first([baseline, final.place], trials.work.method)
    if final.place not in found:
        return None
    if baseline not in found:
        return replace(final, ties=[place for place in final.ties if place != baseline])
    ties = [place for place in final.ties if place != baseline]
    if verdict(found[final.place]) == "faster":
        return Outcome(final.place, found[final.place], ties, found[baseline])
    return Outcome(baseline, found[baseline], [] if verdict(found[final.place]) == "slower" else [final.place, *ties])


def best_overall(raced: Sequence[tuple[Trials, Outcome]]) -> list[Finding] | None:
    """The one variant that loses least over these cases, paired with each one's winner. None where none suits all."""
    votes = Counter(place for _, outcome in raced for place in (outcome.place, outcome.place, *outcome.ties))
    contenders = [place for place, _ in votes.most_common()]
    for trials, _ in raced:
        contenders = trials.offered(
            [one for one in contenders if trials.space.legal[one] and one not in trials.failures]
        )
    losses = dict.fromkeys(contenders[:_FINALISTS], 0.0)
    for trials, outcome in raced if len(losses) > 1 else ():
        heat = _heat(trials, [outcome.place, *losses])
        losses = {place: loss + math.log(heat[place]) for place, loss in losses.items() if place in heat}
    for place in sorted(losses, key=losses.__getitem__):
        findings = [
            outcome.winner
            if place == outcome.place
            else trials.against_first([outcome.place, place], trials.work.method).get(place)
            for trials, outcome in raced
        ]
        if all(findings):
            return [finding for finding in findings if finding]
    return None
