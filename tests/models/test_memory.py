import pytest

from keras_mvn.config import Settings
from keras_mvn.errors import InputError
from keras_mvn.models import check_memory, memory


@pytest.fixture(autouse=True)
def container_of_4_gb(tmp_path, monkeypatch):
    (tmp_path / "unlimited").write_text("max\n")
    (tmp_path / "limit").write_text("4000000000\n")
    monkeypatch.setattr(memory, "CONTAINER_LIMITS", [tmp_path / name for name in ("missing", "unlimited", "limit")])


@pytest.mark.parametrize("model", ["amb", "mb"])
def test_too_many_classes_are_sent_to_amvn(model):
    with pytest.raises(InputError, match=r"150 classes .* has 4\.0 GB. Use `--model amvn`"):
        check_memory(Settings(model=model), 150)


def test_what_fits_passes():
    assert check_memory(Settings(model="amb", batch_size=32), 8) is None
    assert check_memory(Settings(model="amb"), 77, tokens_per_text=20) is None
    assert check_memory(Settings(model="amb", max_tokens=20), 77) is None
    assert check_memory(Settings(model="amvn"), 10_000) is None
