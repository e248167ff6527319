from tests.service.history.lab import unpaired


def branches(lab):
    return [(each["name"], each["default"], each["poll"]) for each in lab.items("/branches")]


def test_a_new_default_branch_takes_over_the_series_and_their_triage(lab):
    slow = lab.commit(1500)
    lab.run(lab.first, slow)
    lab.call("PATCH", "/alerts", {"state": "acknowledged"}, group=slow)
    lab.repository.git("switch", "--quiet", "--create", "trunk")
    newer = lab.commit(1500)
    lab.run(slow, newer)
    assert branches(lab) == [("trunk", True, False)]
    assert [point["commit"] for point in lab.points()] == [lab.first, slow, newer]
    assert lab.alerts("branch", "state") == [("trunk", "acknowledged")]


def test_a_branch_that_an_admin_followed_stays_followed(lab, tmp_path):
    bare = str(tmp_path / "bare.git")
    slow = lab.commit(1500)
    lab.repository.git("clone", "--quiet", "--bare", ".", bare)
    lab.call("PATCH", "", {"repository": bare})
    lab.follow()
    lab.store(unpaired([100] * 12 + [200] * 12))
    lab.repository.git("push", "--quiet", bare, f"{lab.commit(1500)}:refs/heads/trunk")
    lab.repository.git("--git-dir", bare, "symbolic-ref", "HEAD", "refs/heads/trunk")
    lab.store([])
    assert branches(lab) == [("trunk", True, True), ("main", False, True)]
    assert lab.alerts("commit", "branch") == [(slow, "trunk"), ("c12", "trunk")]
    assert [series["benchmark"] for series in lab.items("/series")] == ["scale", "copy"]
