import errno

import pytest

from keras_mvn.data import open_table, read_examples
from keras_mvn.data.atomic import atomic_path, check_writable
from keras_mvn.errors import InputError


def test_replaces_at_the_end_and_keeps_the_mode(saved, tmp_path):
    target = saved("old", "model.keras")
    target.chmod(0o640)
    with atomic_path(target) as path:
        path.write_text("new")
        assert (path.suffix, target.read_text()) == (".keras", "old")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)
    assert list(tmp_path.iterdir()) == [target]


def test_a_new_file_has_ordinary_permissions(saved, tmp_path):
    with atomic_path(tmp_path / "new.csv") as path:
        path.write_text("new")
    assert (tmp_path / "new.csv").stat().st_mode == saved("").stat().st_mode


@pytest.mark.parametrize(
    ("raised", "seen"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), InputError)]
)
def test_a_failure_leaves_the_old_file_alone(raised, seen, saved, tmp_path):
    target = saved("old")
    with pytest.raises(seen), atomic_path(target) as path:
        path.write_text("half")
        raise raised
    assert (target.read_text(), list(tmp_path.iterdir())) == ("old", [target])


def test_check_writable(saved, tmp_path):
    source = saved("data")
    check_writable(tmp_path / "out.csv", [source, "-", None])
    assert list(tmp_path.iterdir()) == [source]
    (tmp_path / "link.csv").symlink_to(source)
    cases = {"": "is a folder", "absent/out.csv": "does not exist", "link.csv": "also an input", "n" * 300: "too long"}
    for name, message in cases.items():
        with pytest.raises(InputError, match=message):
            check_writable(tmp_path / name, [source])


def test_no_output_replaces_a_file_behind_any_kind_of_input(saved, tmp_path, monkeypatch):
    mail, table = saved("hello", "inbox/ham/b.txt"), saved("text,label\na,x\n", "part-1.csv")
    monkeypatch.chdir(tmp_path)
    examples = read_examples("part-1.csv")
    monkeypatch.chdir(mail.parent)
    for output, source in [
        (mail, tmp_path / "inbox"),
        (mail, open_table(tmp_path / "inbox")),
        (table, examples),
        (table, [None, read_examples(tmp_path / "part-*")]),
        (tmp_path / "not-yet.keras", "../../not-yet.keras"),
    ]:
        with pytest.raises(InputError, match="also an input"):
            check_writable(output, [source])
    check_writable(tmp_path / "inbox" / "new.csv", [tmp_path / "inbox"])


def test_nobody_else_can_open_a_half_written_file(tmp_path):
    with atomic_path(tmp_path / "out.csv") as path:
        assert (path.parent.parent, path.parent.stat().st_mode & 0o077) == (tmp_path, 0)
