from tests.service.history.lab import unpaired


def test_a_setting_matches_whole_and_any_other_word_in_part(lab):
    cases = {"a": {"n": 64}, "b": {"n": 640}, "c": {"min": 64}, "d": {"n": 64.5}, "e": {"n": "64", "t": "Vec4"}}
    for name, case in (cases | {"copy/n=64": {}, "copy/n=640": {}}).items():
        lab.store(unpaired([1], name, case=case))
    found = {
        "n=64": ["a", "e", "copy/n=64"],
        "n=64,T=vec4": ["e"],
        "t=vec": [],
        "t=": ["e"],
        "640": ["b", "copy/n=640"],
        "n=( \\=[": [],
    }
    assert {words: [each["benchmark"] for each in lab.items("/series", search=words)] for words in found} == found
