import pytest

from tests.web.office import Office


@pytest.fixture
async def new_office(tmp_path):
    offices = []

    async def start(**settings):
        offices.append(await Office(tmp_path, settings).start())
        return offices[-1]

    yield start
    for office in offices:
        await office.close()


@pytest.fixture
async def office(new_office):
    return await new_office()
