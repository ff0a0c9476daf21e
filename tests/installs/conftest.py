import pytest

from support.environments import build_samerun
from support.extent import IS_FULL

collect_ignore = [] if IS_FULL else ["test_beside_torch.py"]


@pytest.fixture(scope="session")
def samerun_wheel(tmp_path_factory):
    return build_samerun(tmp_path_factory.mktemp("wheels"))
