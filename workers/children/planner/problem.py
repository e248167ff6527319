"""One case's logical inputs and expected outputs, and how a variant lays them out in its buffers."""

import hashlib
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from kernwatch.kernels import Benchmark, Buffer, Image, Kernel, Parameters, Scratch
from kernwatch.kernels._kernel import Array
from kernwatch.workers.children.planner.images import describe_image, place
from kernwatch.workers.children.planner.tolerance import first_difference
from kernwatch.workers.wire.plans import Contents, Outputs, Prepared

SEED = 0


def seed_global_generators() -> None:
    """For a `bench.py` that draws from `np.random.rand`: both commits, and a restarted planner, must get the same."""
    np.random.seed(SEED)
    random.seed(SEED)


def _usable(what: str, name: str, value: object) -> Array:
    array = value if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
    if array.dtype.hasobject or array.dtype.kind in "SU" or not array.dtype.isnative or array.size == 0:
        raise TypeError(f"{what} gave {name!r} as {array.size} elements of {array.dtype}, which no kernel can use")
    return array


def _arrays(what: str, given: object) -> dict[str, Array]:
    if not isinstance(given, Mapping):
        raise TypeError(f"{what} must return a dict of arrays by name, not {type(given).__name__}")
    return {name: _usable(what, name, value) for name, value in given.items()}


def _bytes(array: Array) -> Array:
    return np.ascontiguousarray(np.ma.getdata(array)).reshape(-1).view(np.uint8)


def _digest(array: Array) -> str:
    digest = hashlib.sha256(_bytes(array).data)
    if isinstance(array, np.ma.MaskedArray):
        digest.update(np.ma.getmaskarray(array).tobytes())
    return digest.hexdigest()[:32]


def _differs(actual: Array, expected: Array) -> bool:
    return first_difference("", actual, expected, rtol=0, atol=0) is not None


def _fingerprint(arrays: Mapping[str, Array], digests: Mapping[str, str]) -> str:
    described = [(name, str(array.dtype), array.shape, digests[name]) for name, array in sorted(arrays.items())]
    return hashlib.sha256(str(described).encode()).hexdigest()[:32]


def _uses(kernels: Sequence[Kernel]) -> list[Buffer | Scratch]:
    return [arg for kernel in kernels for arg in kernel.args if isinstance(arg, Buffer | Scratch)]


def _bound(kernels: Sequence[Kernel]) -> dict[str, Buffer | Scratch]:
    """A name's first use gives its layout; later launches may repeat it or give the bare name."""
    bound: dict[str, Buffer | Scratch] = {}
    for arg in _uses(kernels):
        first = bound.setdefault(place(arg), arg)
        if isinstance(first, Buffer) and isinstance(arg, Buffer):
            if arg.offset not in (0, first.offset):
                raise ValueError(f"Buffer({arg.name!r}) is bound at two offsets, {first.offset} and {arg.offset}")
            if (arg.pack and not first.pack) or (arg.unpack and not first.unpack):
                raise ValueError(f"Buffer({arg.name!r}) has one layout: give pack and unpack where it is first used")
        elif first != arg:
            raise ValueError(f"{arg.name!r} is bound both as {first} and as {arg}")
    return bound


def make_inputs(bench: Benchmark, case: Parameters) -> dict[str, Array]:
    seed_global_generators()
    return _arrays("inputs", bench._inputs(case, np.random.default_rng(SEED)) if bench._inputs else {})


class Problem:
    def __init__(self, bench: Benchmark, case: Parameters, inputs: dict[str, Array]) -> None:
        assert bench._reference is not None
        self._bench, self._case = bench, case
        self.inputs = inputs
        self.expected = _arrays("reference", bench._reference(case, self._copied_inputs()))
        if not any(array.dtype.names or np.ma.count(array) for array in self.expected.values()):
            raise ValueError("reference gives no element to compare, so no kernel could be verified")
        for name in self.inputs.keys() & self.expected.keys():
            before, after = self.inputs[name], self.expected[name]
            if (before.dtype, before.shape) != (after.dtype, after.shape):
                raise ValueError(
                    f"{name!r} is updated in place, but goes in as {before.dtype} {before.shape} "
                    f"and the reference gives {after.dtype} {after.shape}"
                )
        if bench._check:
            self._require_telling_check()
        else:
            self._require_telling_tolerances()
        self._digests, answers = (
            {name: _digest(a) for name, a in arrays.items()} for arrays in (self.inputs, self.expected)
        )
        self._fingerprints = _fingerprint(self.inputs, self._digests), _fingerprint(self.expected, answers)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.inputs.values(), *self.expected.values()))

    def prepare(self, kernels: Sequence[Kernel], folder: Path) -> Prepared:
        bound = _bound(kernels)
        for name in self.expected:
            places = [arg for arg in bound.values() if isinstance(arg, Buffer) and arg.name == name]
            if not places:
                raise ValueError(f"the kernel must bind every expected output, but has no Buffer({name!r})")
            if len(places) > 1:
                raise ValueError(f"the output {name!r} is both a Buffer and an Image: give the Image over_buffer=True")
        buffers = {key: self._contents(arg, folder) for key, arg in bound.items()}
        for arg in _uses(kernels):
            if isinstance(first := bound[key := place(arg)], Buffer) and isinstance(arg, Buffer):
                self._require_same_layout(first, arg)
                if isinstance(arg, Image) and (arg.normalized or not buffers[key].texels):
                    buffers[key] = buffers[key].model_copy(update={"texels": describe_image(arg, self._packed(first))})
        return Prepared(
            buffers=buffers,
            folder=str(folder),
            inputs=self._fingerprints[0],
            expected=self._fingerprints[1],
            own_check=bool(self._bench._check or any(getattr(arg, "unpack", None) for arg in bound.values())),
        )

    def check(self, kernels: Sequence[Kernel], outputs: Outputs) -> str | None:
        """Why the outputs are wrong, if they are."""
        actual = {}
        for key, buffer in _bound(kernels).items():
            if isinstance(buffer, Buffer) and (name := buffer.name) in self.expected:
                layout = self._packed(buffer)
                raw = np.fromfile(outputs.files[key], layout.dtype).reshape(layout.shape)
                actual[name] = np.asarray(buffer.unpack(raw)) if buffer.unpack else raw

        return self._own_check(actual) if self._bench._check else self._difference(actual, outputs.poison)

    def _difference(self, actual: dict[str, Array], poison: int | None = None) -> str | None:
        differences = (
            first_difference(name, actual[name], expected, self._bench._rtol, self._bench._atol, poison)
            for name, expected in self.expected.items()
        )
        return next(filter(None, differences), None)

    def _require_telling_tolerances(self) -> None:
        """Neither an output left as it was nor one of all zeros may pass, unless it is the very answer."""
        rtol, atol = self._bench._rtol, self._bench._atol

        def excused(name: str, actual: Array) -> bool:
            want = self.expected[name]
            return not first_difference(name, actual, want, rtol, atol) and _differs(actual, want)

        for name, want in self.expected.items():
            if name in self.inputs and excused(name, self.inputs[name]):
                raise ValueError(f"a kernel that does nothing would pass for {name!r}: lower rtol, or change it more")
            if (rtol or atol) and excused(name, np.zeros(want.shape, want.dtype)):
                raise ValueError(f"zeros would pass for {name!r}: lower the tolerances, or expect exact zeros")

    def _require_telling_check(self) -> None:
        """What a kernel that does nothing leaves behind must not pass, unless it is the very answer."""
        idle = {
            name: self.inputs[name].copy()
            if name in self.inputs
            else np.full(want.nbytes, 0xFF, np.uint8).view(want.dtype).reshape(want.shape)
            for name, want in self.expected.items()
        }
        try:
            with np.errstate(all="ignore"):
                passes = not self._own_check(idle)
        except Exception:
            return  # garbage may well break a check
        if passes and any(_differs(idle[name], want) for name, want in self.expected.items()):
            fix = "the check must return or assert its answer, and reject NaN"
            raise ValueError(f"a kernel that does nothing would pass: {fix}")

    def _own_check(self, actual: dict[str, Array]) -> str | None:
        bench = self._bench
        assert bench._check is not None
        try:
            expected = {name: array.copy() for name, array in self.expected.items()}
            answer = bench._check(self._case, self._copied_inputs(), actual, expected)
        except AssertionError as error:
            answer = str(error).strip() or False
        if answer is None or isinstance(answer, str):
            return answer or None
        if not isinstance(answer, bool | np.bool_):  # an error's size or a tuple would count as true
            raise TypeError(f"a check returns a bool, a message or None, not {type(answer).__name__}")
        return None if answer else "the benchmark's check() rejected the output"

    def export(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez(file, **self._labelled())  # type: ignore[arg-type]

    def differs_from(self, path: str) -> str | None:
        """How another commit's exported problem differs. Floats may vary with NumPy's version and the order of sums."""
        ours = self._labelled()
        with np.load(path, allow_pickle=False) as file:
            theirs = dict(file)
        if odd := ours.keys() ^ theirs.keys():
            return f"only one commit has the {min(odd)}"
        for name, array in ours.items():
            if array.dtype != theirs[name].dtype:
                return f"the {name} went from {theirs[name].dtype} to {array.dtype}"
            tolerances = (self._bench._rtol, self._bench._atol) if name.startswith("expected") else ()
            if array.shape != theirs[name].shape or first_difference(name, theirs[name], array, *tolerances):
                return f"the {name} changed"
        return None

    def _labelled(self) -> dict[str, Array]:
        arrays = {f"input {name}": array for name, array in self.inputs.items()}
        return arrays | {f"expected output {name}": np.ma.filled(array, 0) for name, array in self.expected.items()}

    def _copied_inputs(self) -> dict[str, Array]:
        return {name: array.copy() for name, array in self.inputs.items()}

    def _packed(self, buffer: Buffer) -> Array:
        logical = np.ma.getdata((self.inputs if buffer.name in self.inputs else self.expected)[buffer.name])
        return np.asarray(_usable("pack", buffer.name, buffer.pack(logical.copy()))) if buffer.pack else logical

    def _require_same_layout(self, first: Buffer, later: Buffer) -> None:
        if later.pack not in (None, first.pack) and _digest(self._packed(first)) != _digest(self._packed(later)):
            raise ValueError(f"Buffer({later.name!r}) is packed in two ways: give each layout a name of its own")

    def _contents(self, arg: Buffer | Scratch, folder: Path) -> Contents:
        name, kind = arg.name, type(arg).__name__
        known = name in self.inputs or name in self.expected
        if isinstance(arg, Scratch):
            if known:
                raise ValueError(f"Scratch({name!r}) has the name of an input or output: use Buffer({name!r})")
            return Contents(role="scratch", nbytes=int(arg.nbytes))
        if not known:
            names = ", ".join(self.inputs | self.expected)
            raise ValueError(f"{kind}({name!r}) is neither an input nor an expected output; those are {names}")
        if name in self.expected and arg.pack and not arg.unpack:
            raise ValueError(f"{kind}({name!r}) is an output with a layout of its own, so it needs unpack as well")

        data = _bytes(self._packed(arg))
        if name not in self.inputs:
            return Contents(role="output", nbytes=data.size, offset=int(arg.offset))
        path = folder / (_digest(data) if arg.pack else self._digests[name])
        if not path.exists():
            data.tofile(path)
        return Contents(
            role="in_place" if name in self.expected else "input",
            nbytes=data.size,
            offset=int(arg.offset),
            file=path.name,
        )
