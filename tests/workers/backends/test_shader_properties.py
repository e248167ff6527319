"""What is read from a compiled shader is what its source declares."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernwatch.workers.backends.vulkan.needs import needs_of
from kernwatch.workers.backends.vulkan.spirv import Module

# How each kind is declared, and used.
KINDS = {
    "storage buffer": ("buffer B{0} {{ float x; }} r{0}", "r{0}.x"),
    "uniform buffer": ("uniform B{0} {{ float x; }} r{0}", "r{0}.x"),
    "storage image": ("layout(r32f) uniform image2D r{0}", "imageLoad(r{0}, ivec2(0)).x"),
    "image with sampler": ("uniform sampler3D r{0}", "textureLod(r{0}, vec3(0), 0).x"),
}
PLACES = st.tuples(st.integers(0, 3), st.integers(0, 9))


@pytest.mark.parser
@settings(max_examples=6)
@given(
    bindings=st.dictionaries(PLACES, st.tuples(st.sampled_from(list(KINDS)), st.booleans()), max_size=6),
    sizes=st.lists(st.integers(1, 8), min_size=5, max_size=5),
    entry=st.text("abc", min_size=1, max_size=9),
)
def test_bindings_and_sizes(tmp_path_factory, bindings, sizes, entry):
    x, y, z, shared, pushed = sizes
    lines = [f"layout(local_size_x = {x}, local_size_y = {y}, local_size_z = {z}) in;", f"shared float s[{shared}];"]
    lines += [f"layout(push_constant) uniform P {{ float p[{pushed}]; }};"]
    terms = ["p[0]"]
    for at, ((set_, number), (kind, used)) in enumerate(bindings.items()):
        lines += [f"layout(set = {set_}, binding = {number}) {KINDS[kind][0].format(at)};"]
        terms += [KINDS[kind][1].format(at)] * used
    source = "\n".join(["#version 450", *lines, f"void main() {{ s[0] = {' + '.join(terms)}; }}"])
    path = tmp_path_factory.getbasetemp() / "shader.spv"
    argv = ["glslangValidator", "-V", "--stdin", "-S", "comp", "-e", entry, "--source-entrypoint", "main", "-o", path]
    subprocess.run(argv, input=source, text=True, check=True)

    module = Module(path.read_bytes())
    module.choose_entry(entry)
    needs = needs_of(Module(module.to_bytes()))
    assert {(one.set, one.number): (one.kind, one.used) for one in needs.bindings} == bindings
    assert (needs.group_size, needs.shared_bytes, needs.push_bytes) == ([x, y, z], 4 * shared, 4 * pushed)
