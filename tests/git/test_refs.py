import pytest

from samerun.git.refs import Ref, parse_ref, submodule_url
from samerun.model.errors import SamerunError


@pytest.mark.parametrize(
    ("origin", "fork"),
    [
        ("https://host.invalid/team/lm.git", "https://host.invalid/ann/lm2.git"),
        ("https://host.invalid/group/sub/lm/", "https://host.invalid/ann/lm2"),
        ("git@host.invalid:team/lm.git", "git@host.invalid:ann/lm2.git"),
        ("ssh://git@host.invalid:2222/team/lm", "ssh://git@host.invalid:2222/ann/lm2"),
        ("host.invalid:/srv/git/team/lm.git", "host.invalid:/srv/git/ann/lm2.git"),
        ("file:///srv/git/team/lm.git", "file:///srv/git/ann/lm2.git"),
        ("/srv/git/team/lm", "/srv/git/ann/lm2"),
    ],
)
def test_a_fork_is_on_the_host_that_origin_uses(origin, fork):
    assert parse_ref("ann/lm2:fix/lr", {"origin": origin}) == Ref("fix/lr", fork, is_fork=True)


def test_the_users_own_remotes_are_no_forks():
    remotes = {"origin": "git@host.invalid:team/lm.git", "up/stream": "/elsewhere"}
    assert parse_ref("feature/x", remotes) == Ref("feature/x")
    assert parse_ref("up/stream:main", remotes) == Ref("main", "/elsewhere")
    assert parse_ref("team/lm:main", remotes) == Ref("main", remotes["origin"])
    assert parse_ref("https://other.invalid/x.git:main", remotes).is_fork


@pytest.mark.parametrize(
    "text", ["", "origin:", ":main", "--all", "origin:-x", "https://host/x", "typo:main", "a/b:c"]
)
def test_what_is_no_ref_is_refused(text):
    with pytest.raises(SamerunError, match=r"is not a ref|no remote"):
        parse_ref(text, {})


def test_a_submodules_relative_address_starts_at_its_parents():
    assert (
        submodule_url("../lib.git", "git@host.invalid:team/lm.git")
        == "git@host.invalid:team/lib.git"
    )
    assert (
        submodule_url("../../a/lib", "https://host.invalid/team/lm") == "https://host.invalid/a/lib"
    )
    assert submodule_url("/srv/lib", "https://host.invalid/team/lm") == "/srv/lib"
