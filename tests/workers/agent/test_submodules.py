"""A real worker, and a kernel whose header is in a submodule."""

from tests.repositories import BENCH, Repository, scale_source


def test_a_missing_submodule_is_explained_and_an_allowed_one_is_built_with(scene, tmp_path):
    library = Repository(tmp_path / "library")
    library.commit({"factor.h": "#define FACTOR 2.0f\n"})
    source = '#include "library/factor.h"\n' + scale_source(factor="FACTOR")
    bench = BENCH.replace("}])", '}], axes={"unroll": [1, 2]})')
    scene.repository.commit({"scale/bench.py": bench, "scale/scale.c": source})
    scene.repository.add_submodule("../library", "scale/library")
    scene.worker()

    def measured():
        job = scene.submit()
        scene.service.wait(job)
        [_baseline, result] = scene.service.report(job).results
        return job, result

    failed_job, failed = measured()
    assert (failed.status, failed.base_message) == ("build_failed", failed.message)
    assert "factor.h" in failed.message and f"add '{library.path}' to the project's `submodules_from`" in failed.message
    assert "'scale/library'" in scene.service.log(failed_job)
    scene.service.call("PATCH", f"/projects/{scene.project}", submodules_from=[str(library.path)])
    _, built = measured()
    assert built.status == "ok"
