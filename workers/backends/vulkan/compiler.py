"""From GLSL or HLSL to SPIR-V."""

import re
import shutil
from pathlib import Path

from kernwatch.workers.backends import host
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Recipe

COMPILER = "glslangValidator"
_INCLUDES = "#extension GL_GOOGLE_include_directive : enable"  # shaders written for glslc take it for granted


def _command(recipe: Recipe) -> list[str]:
    program, hlsl = recipe.compiler or COMPILER, recipe.source.endswith(".hlsl")
    if "/" not in program and not shutil.which(program):
        raise Failed("unsupported", f"the compiler {program} is not installed on this host")
    if "glslc" in Path(program).name:
        argv = [program, "-x", "hlsl" if hlsl else "glsl", "-fshader-stage=compute", f"-fentry-point={recipe.entry}"]
        target = ["--target-env=vulkan1.1"]
    else:
        argv = [program, "-V", "--quiet", "-S", "comp", "-e", recipe.entry, *["-D"] * hlsl]
        target = ["--target-env", "vulkan1.1"]
    return argv if any(flag.startswith("--target-env") for flag in recipe.flags) else argv + target


def compile_shader(recipe: Recipe, output: Path) -> None:
    source, copy = host.read_source(recipe), output.with_name(Path(recipe.source).name)
    if "#include" in source and (version := re.search(r"(?m)^[ \t]*#[ \t]*version.*\n", source)):
        before, after = source[: version.end()], source[version.end() :]
        source = f"{before}{_INCLUDES}\n#line {len(before.splitlines()) + 1}\n{after}"
    copy.write_text(source)  # decoded, as glslang cannot read past a byte order mark
    argv = _command(recipe)
    try:
        host.run_tool([*argv, *host.preprocessor_flags(recipe), *recipe.flags, copy, "-o", output])
    except Failed as error:
        raise Failed(error.status, str(error).replace(str(copy), recipe.source)) from None
