import errno
import os

import pytest

from unspur import UnspurError
from unspur._io.atomic import atomic_path, check_writable

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def write(path):
    with atomic_path(path) as temporary:
        temporary.write_text("new")


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "out.csv.gz"
    path.write_text("old")
    return path


def test_the_file_changes_only_at_the_end(target):
    with atomic_path(target) as temporary:
        temporary.write_text("new")
        assert target.read_text() == "old"
        assert temporary.name.endswith(".csv.gz")
    assert target.read_text() == "new"
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize(
    ("failure", "seen"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, "No space left on device"), UnspurError),
        (FileNotFoundError(errno.ENOENT, "No such file", "input.csv"), FileNotFoundError),
    ],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(target, failure, seen):
    with pytest.raises(seen), atomic_path(target) as temporary:
        temporary.write_text("half")
        raise failure
    assert target.read_text() == "old"
    assert list(target.parent.iterdir()) == [target]


@posix_only
def test_the_mode_of_a_new_file_follows_the_umask(target):
    target.unlink()
    before = os.umask(0o027)
    try:
        with atomic_path(target) as temporary:
            temporary.chmod(0o600)
    finally:
        os.umask(before)
    assert target.stat().st_mode & 0o777 == 0o640


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o755])
def test_a_replaced_file_keeps_its_mode_and_its_draft_is_private(target, mode):
    target.chmod(mode)
    with atomic_path(target) as temporary:
        assert temporary.stat().st_mode & 0o077 == 0
    assert target.stat().st_mode & 0o777 == mode


@posix_only
def test_the_rights_of_a_group_never_pass_to_another(target, monkeypatch):
    others = {*os.getgroups(), *([12345] if os.geteuid() == 0 else [])} - {target.stat().st_gid}
    if not others:
        pytest.skip("needs a second group")
    os.chown(target, -1, min(others))
    target.chmod(0o664)
    write(target)
    assert (target.stat().st_gid, target.stat().st_mode & 0o777) == (min(others), 0o664)

    def forbid(*args):
        raise PermissionError

    monkeypatch.setattr(os, "chown", forbid)
    write(target)
    assert target.stat().st_mode & 0o777 == 0o644


@posix_only
def test_a_link_is_written_through(target):
    link = target.with_name("link")
    link.symlink_to(target)
    write(link)
    assert link.is_symlink()
    assert target.read_text() == "new"


@posix_only
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UnspurError, match="a device or a pipe"):
        write(tmp_path / "pipe")


@pytest.mark.parametrize("attempt", [write, check_writable])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent/out", "no folder"),
        ("out.csv.gz/out", "no folder"),
        ("", "is a folder"),
        ("absent/", "is a folder"),
        pytest.param("x" * 300, "Cannot write", id="long"),
    ],
)
def test_a_bad_place_is_refused(target, attempt, name, message):
    with pytest.raises(UnspurError, match=message):
        attempt(f"{target.parent}/{name}")


@pytest.mark.parametrize("attempt", [write, check_writable])
def test_a_folder_that_forbids_writing_is_refused(tmp_path, monkeypatch, attempt):
    def forbid(*args, **kwargs):  # File modes would not stop a test that runs as root.
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(type(tmp_path), "touch", forbid)
    with pytest.raises(UnspurError, match="Permission denied"):
        attempt(tmp_path / "out")


def test_checking_leaves_no_trace(target):
    check_writable(target)
    check_writable(target.with_name("x" * 250))
    assert list(target.parent.iterdir()) == [target]
    assert target.read_text() == "old"
