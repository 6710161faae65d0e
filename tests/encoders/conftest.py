import pytest

from tests.encoders.tiny import FAMILIES, write_encoder


@pytest.fixture(scope="package")
def folders(tmp_path_factory):
    return {family: write_encoder(tmp_path_factory.mktemp(family), family, layers=2) for family in FAMILIES}
