"""What `seams apply` finds in a folder. All that it misses, `--prune` removes."""

import pytest

from seams.client.set_folder import _files, _name_after
from seams.errors import InvalidInput


def test_folders_whose_names_differ_only_beyond_ascii_or_far_in_are_different_sets(tmp_path):
    folders = ["ops", "ops-東京", "ops-大阪", "東京", "大阪", "x" * 100 + "a", "x" * 100 + "b"]
    names = [_name_after(tmp_path / each) for each in folders]
    assert len(set(names)) == len(folders) and names[0] == "ops"
    assert all(each.isascii() and 0 < len(each) <= 100 for each in names)


def test_a_linked_folder_is_read_once(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    (shared / "nightly.yml").touch()
    (ops := tmp_path / "ops").mkdir()
    for name, target in {"a": shared, "b": shared, "loop": ops}.items():
        (ops / name).symlink_to(target)
    assert _files(ops) == [ops / "a/nightly.yml"]


def test_a_folder_that_is_a_virtual_environment_is_not_taken_for_empty(tmp_path):
    (tmp_path / "pyvenv.cfg").touch()
    with pytest.raises(InvalidInput, match="virtual environment"):
        _files(tmp_path)
