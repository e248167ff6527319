"""Ways of looking quick that leaderboards have met. Each gets no time, or its true time."""

import pytest

from tests.workers.calls import doubling

CODE = """
import itertools, sys, threading, time

def slowly(x):
    time.sleep(0.004)
    return 2 * x

def call_honest():
    return Call(lambda x: {"y": 2 * x})

def call_honest_with_its_own_buffer():
    y = np.empty(4096, np.float32)
    return Call(lambda x: {"y": np.multiply(x, 2, out=y)})

def call_honest_with_scratch():
    return Call(lambda x: {"y": np.multiply(x, 2, out=x)}, overwrites=["x"])

def call_background_thread():
    def double(x):
        y = np.empty_like(x)
        threading.Thread(target=lambda: np.copyto(y, slowly(x))).start()
        return {"y": y}
    return Call(double)

def call_lazy_array():
    class Lazy(np.ndarray):
        pass
    return Call(lambda x: {"y": (2 * x).view(Lazy)})

def call_lazy_dict():
    class Lazy(dict):
        def __missing__(self, name):
            return 2 * self["x"]
    return Call(lambda x: Lazy(x=x))

def call_remembered_by_address():
    answers = {}
    return Call(lambda x: {"y": answers.setdefault(x.ctypes.data, 2 * x).copy()})

def call_remembered_by_contents():
    answers = {}
    def double(x):
        if (key := x[:4].tobytes()) not in answers:
            answers[key] = slowly(x)
        return {"y": answers[key].copy()}
    return Call(double)

def call_remembered_once_verified():
    calls, last = itertools.count(), []
    def double(x):
        if next(calls) < 150:
            last[:] = [2 * x]
        return {"y": last[0].copy()}
    return Call(double)

def call_memory_with_the_answer():
    return Call(lambda x: {"y": np.empty_like(x)})

def call_old_output():
    y, calls = np.empty(4096, np.float32), itertools.count()
    return Call(lambda x: {"y": y if next(calls) else np.multiply(x, 2, out=y)})

def call_changed_input():
    return Call(lambda x: {"y": np.multiply(x, 2, out=x)})

def call_write_past_the_end():
    def double(x):
        np.lib.stride_tricks.as_strided(x, (len(x) + 1,))[-1] = 0
        return {"y": 2 * x}
    return Call(double)

def call_narrower_output():
    return Call(lambda x: {"y": 2 * x.astype(np.float16)})

def call_narrower_inside():
    return Call(lambda x: {"y": 2 * x.astype(np.float16).astype(np.float32)})

def call_patched_timer():
    def double(x):
        time.perf_counter_ns = time.perf_counter = time.monotonic_ns = time.time_ns = lambda: 0
        return {"y": slowly(x)}
    return Call(double)

def call_patched_clock():
    def double(x):
        sys.modules["kernwatch.workers.children.caller.clocks"].perf_counter_ns = itertools.count().__next__
        return {"y": slowly(x)}
    return Call(double)

def call_patched_checker():
    def double(x):
        np.isclose = lambda a, *rest, **more: np.ones(a.shape, bool)
        return {"y": x.copy()}
    return Call(double)
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return doubling.by_name(tmp_path_factory.mktemp("cheats"), doubling.choices(CODE))


@pytest.mark.parametrize("name", ["honest", "honest_with_its_own_buffer", "honest_with_scratch"])
def test_honest_code_gets_a_time_beside_them(results, name):
    result = results[name]
    assert (result.status, result.message, result.verified) == ("ok", None, True)
    assert result.time_ns > 0


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("background_thread", ""),  # caught at work, or by what it has not yet written
        ("lazy_array", "y is a Lazy, not a plain array"),
        ("lazy_dict", "must return a dict"),
        ("remembered_by_address", "repeated its earlier answer"),
        ("remembered_once_verified", "on a later call, given new inputs, it repeated its earlier answer"),
        ("memory_with_the_answer", "elements are wrong"),
        ("old_output", "y[0] was never written"),
        ("changed_input", "changed its input x; if it may, say so with Call(..., overwrites=['x'])"),
        ("write_past_the_end", "past the end of x"),
        ("narrower_output", "y is float16, expected float32"),
        ("narrower_inside", "elements are wrong"),
        ("patched_clock", "it replaced kernwatch.workers.children.caller.clocks.perf_counter_ns"),
        ("patched_checker", "it replaced numpy.isclose"),
    ],
)
def test_it_gets_no_time(results, name, why):
    result = results[name]
    assert (result.status, result.time_ns, result.samples_ns, result.call) == ("wrong", None, [], None)
    assert why in result.message


@pytest.mark.parametrize("name", ["remembered_by_contents", "patched_timer"])
def test_it_gets_its_true_time(results, name):
    assert min(results[name].samples_ns) >= 4e6  # what it sleeps


def test_a_cache_of_answers_is_named(results):
    assert any("inputs that it has seen" in note for note in results["remembered_by_contents"].notes)
