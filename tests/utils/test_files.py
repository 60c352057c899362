import os
from pathlib import Path

import pytest
from processes import posix_only

from cellnet import CellnetError
from cellnet.utils import files


def test_open_atomic_replaces_file_only_on_success():
    (path := Path("out.csv")).write_bytes(b"old")
    with pytest.raises(ZeroDivisionError), files.open_atomic(path) as file:
        file.write(b"partial")
        raise ZeroDivisionError
    with files.open_atomic(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert list(Path().iterdir()) == [path] and path.read_bytes() == b"new"


@posix_only
def test_write_atomic_preserves_symlink_and_permissions():
    (target := Path("target")).touch(0o640)
    (link := Path("link")).symlink_to(target)
    files.write_atomic(link, b"new")
    assert link.is_symlink() and target.read_bytes() == b"new" and target.stat().st_mode & 0o777 == 0o640


@posix_only
@pytest.mark.parametrize(
    ("path", "expected_message"), [("pipe", "not a regular file"), (".", "a directory"), ("file/a", "Not a directory")]
)
def test_write_atomic_rejects_path_that_is_not_a_regular_file(path, expected_message):
    Path("file").touch()
    os.mkfifo("pipe")
    with pytest.raises(CellnetError, match=expected_message):
        files.write_atomic(Path(path), b"")
    assert Path("pipe").is_fifo()
