"""Other searches, on the same replayed spaces. Each gets the same number of distinct legal variants."""

import contextlib
import io
import json
import random
import tempfile
import warnings
from pathlib import Path

import numpy as np

_MOST_ASKS = 10  # for each evaluation, so that a search that keeps asking for illegal or known variants ends


def random_search(replay, evaluations, seed):
    for place in np.random.default_rng(seed).permutation(list(replay.recorded.times))[:evaluations]:
        replay.time(place)


def local_search(replay, evaluations, seed):
    """Moves to the first better variant that differs on one axis, and starts anew where there is none."""
    rng, space = np.random.default_rng(seed), replay.space
    for here in rng.permutation(list(replay.recorded.times)):
        while here is not None:
            near = space.neighbours(np.array([here]))
            time, here = replay.time(here), None
            for place in rng.permutation(near[space.legal[near]]):
                if len(replay.seen) >= evaluations:
                    return
                if replay.time(place) < time:
                    here = place
                    break


def optuna_tpe(replay, evaluations, seed):
    """Its default sampler. An illegal variant costs nothing, and is scored as a failure."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    axes = replay.space.axes
    for _ in range(_MOST_ASKS * evaluations):
        trial = study.ask()
        place = replay.space.place(
            {name: values[trial.suggest_int(name, 0, len(values) - 1)] for name, values in axes.items()}
        )
        study.tell(trial, np.inf if place is None else replay.time(place))
        if len(replay.seen) >= evaluations:
            return


def kernel_tuner(strategy):
    """Through its simulation mode, which reads times from a cache file."""

    def search(replay, evaluations, seed):
        import kernel_tuner

        space, axes = replay.space, dict(replay.space.axes)
        places = np.array(list(replay.recorded.times))
        rows = [tuple(axes[name][i] for name, i in zip(axes, row, strict=True)) for row in space.choices(places)]
        spent = dict.fromkeys(["compile_time", "verification_time", "benchmark_time", "framework_time"], 0)
        cache = {
            ",".join(map(str, row)): dict(zip(axes, row, strict=True))
            | spent
            | ({"time": time} if (time := replay.noisy[place]) < np.inf else {"__error__": "RuntimeFailedConfig"})
            for place, row in zip(places.tolist(), rows, strict=True)
        }
        header = {"device_name": "replay", "kernel_name": "k", "problem_size": 1, "objective": "time"}
        legal = set(rows)

        def is_legal(*values):
            return (tuple(values[0][name] for name in axes) if isinstance(values[0], dict) else values) in legal

        random.seed(seed)
        np.random.seed(seed)
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            file = Path(scratch, "cache.json")
            file.write_text(json.dumps(header | {"tune_params_keys": list(axes), "tune_params": axes, "cache": cache}))
            results, _ = kernel_tuner.tune_kernel(
                *("k", "__global__ void k() {}", 1, [], axes),
                restrictions=is_legal,
                cache=str(file),
                simulation_mode=True,
                strategy=strategy,
                strategy_options={"max_fevals": evaluations},
                quiet=True,
            )
        for result in results:
            if (place := space.place({name: result[name] for name in axes})) is not None:
                replay.time(place)

    return search


STRATEGIES = (
    "genetic_algorithm",
    "greedy_ils",
    "simulated_annealing",
    "dual_annealing",
    "pso",
    "diff_evo",
    "bayes_opt",
)
PEERS = {"random": random_search, "local": local_search, "optuna": optuna_tpe} | {
    f"kernel_tuner:{name}": kernel_tuner(name) for name in (*STRATEGIES, "hybrid_vndx", "adaptive_tabu_greywolf")
}
