"""Every test of the store runs on both databases."""

import pytest

from nbmilter.config import Settings
from nbmilter.store import Store


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    url = request.getfixturevalue("postgresql").new_database() if request.param == "postgresql" else None
    return Settings(data_dir=str(tmp_path / "data"), database=url)


@pytest.fixture
def store(settings):
    store = Store.open(settings)
    yield store
    store.close()
