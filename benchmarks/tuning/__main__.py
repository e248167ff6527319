"""How close `kernwatch tune` comes to the best variant, and what it costs.

python -m benchmarks.tuning replay SPACE.csv...                       # recorded spaces, with noise
python -m benchmarks.tuning replay SPACE.csv... --search random local optuna kernel_tuner:genetic_algorithm
python -m benchmarks.tuning small                                     # 300 evaluations of a C kernel with one build
python -m benchmarks.tuning large                                     # the time to plan a million combinations
python -m benchmarks.tuning equal --searches 20                       # how often a gain is claimed among equal variants

Optuna and Kernel Tuner are in the `peers` dependency group.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from benchmarks.tuning import spaces
from benchmarks.tuning.peers import PEERS

SEARCHES = {"kernwatch": spaces.kernwatch} | PEERS


def replay(args):
    """The winner's true time over the true best, as the median of the seeds. Every search gets the same final race."""
    print(f"| space | search | {' | '.join(f'after {count}' for count in args.evaluations)} | ms an evaluation |")
    print("| --- " * (len(args.evaluations) + 3) + "|")
    for recorded in map(spaces.Recorded, args.files):
        for name in args.search:
            outcomes, start, evaluations = [], time.process_time(), 0
            for seed in range(args.seeds):
                run = spaces.Replay(recorded, seed, args.noise / 100)
                SEARCHES[name](run, max(args.evaluations), seed)
                outcomes.append([run.outcome(count, args.race_noise / 100) for count in args.evaluations])
                evaluations += len(run.seen)
            medians = " | ".join(f"{ratio:.3f}" for ratio in np.median(outcomes, axis=0))
            cost_ms = (time.process_time() - start) / evaluations * 1e3
            print(f"| {recorded.name} | {name} | {medians} | {cost_ms:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["replay", "small", "large", "equal"])
    parser.add_argument("files", type=Path, nargs="*", help=spaces.Recorded.__doc__)
    parser.add_argument("--search", nargs="+", choices=SEARCHES, default=["kernwatch"])
    parser.add_argument("--evaluations", type=int, nargs="+", default=[100, 200, 400])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--noise", type=float, default=2, help="of one short timing, in percent")
    parser.add_argument("--race-noise", type=float, default=0.3)
    parser.add_argument("--searches", type=int, default=20)
    args = parser.parse_args()
    if args.part == "replay":
        return replay(args)
    from benchmarks.tuning import live

    return {"small": live.small, "large": live.large, "equal": lambda: live.equal(args.searches)}[args.part]()


if __name__ == "__main__":
    main()
