import pytest

from support.servers import object_store


@pytest.fixture(params=["namespaces", "off"])
def confined(request, project):
    """A project whose Trials have user namespaces, or have to do without."""
    project.variables["SAMERUN_NAMESPACES"] = request.param
    project.has_namespaces = request.param != "off"
    return project


@pytest.fixture
def objects():
    return {}


@pytest.fixture
def port(objects):
    with object_store(objects) as number:
        yield number
