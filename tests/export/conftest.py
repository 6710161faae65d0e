import pytest


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    """Version 1 of the small ticket classifier. Tests must not change it."""
    return trained.export(tmp_path_factory.mktemp("exports") / "classifier", top_k=2)
