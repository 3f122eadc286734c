import pytest

from tests.support.programs import BUILD, make


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installed copy. A bundle brings its own."""
    if (BUILD / "installed").exists():
        return BUILD / "installed"
    folder = tmp_path_factory.mktemp("prefix")
    make("install", f"PREFIX={folder}")
    return folder
