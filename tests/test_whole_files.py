import pytest

from llvm_env.whole_files import replace_files


def test_no_file_changes_unless_all_can(tmp_path):
    first = tmp_path / "first"
    first.write_bytes(b"old")
    with pytest.raises(FileNotFoundError):
        replace_files({first: b"new", tmp_path / "missing" / "second": b"new"})
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == {first: b"old"}


def test_a_link_and_a_name_of_the_greatest_length_are_kept(tmp_path):
    target, link = tmp_path / ("n" * 255), tmp_path / "link"
    link.symlink_to(target)
    replace_files({link: b"new"})
    assert link.is_symlink()
    assert target.read_bytes() == b"new"
