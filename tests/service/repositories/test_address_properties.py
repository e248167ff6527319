"""What holds for any address of a repository."""

from urllib.parse import quote, urlsplit

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from kernwatch.service.repositories.addresses import allowed_address, check_address, redact, submodule_address
from tests.damage import damaged_text

pytestmark = pytest.mark.parser


@given(st.text("x@:/?#[]% é", max_size=6), st.booleans())
def test_an_address_that_is_taken_never_shows_its_password(middle, encoded):
    address = f"https://me:SECRET{quote(middle, safe='') if encoded else middle}SECRET@git.test:8443/team/a.git"
    try:
        check_address(address)
    except ValueError:
        assume(not encoded)
        assert middle.strip("x@:é")
    else:
        assert redact(address) == "https://git.test:8443/team/a.git"


@given(st.sampled_from(["../b/c.git", "https://git.test/team/b.git"]).flatmap(damaged_text))
def test_a_password_goes_only_with_submodules_below_its_address(url):
    address = submodule_address("https://git.test/team/a.git", url)
    if allowed := allowed_address(address, ["https://me:SECRET@git.test/team"]):
        parts = urlsplit(allowed)
        assert parts.hostname == "git.test" and ".." not in parts.path
        assert parts.path.split("/")[1] in ("team", "team.git")
