"""The one way in which every command writes a file."""

import errno
import os
import stat

import pytest
from file_support import all_names, unix_only

from armcuda.atomic import protecting, remove_leftovers, sole_use_of, written_atomically


def write(path, text="new"):
    with written_atomically(path) as partial:
        partial.write_text(text)
    return path


def test_a_living_writer_s_file_is_not_a_leftover_and_a_dead_one_s_is(tmp_path):
    for dead in ("0123456789ab.partial.png", "ba9876543210.partial-lock"):
        (tmp_path / f".armcuda-{dead}").touch()
    with written_atomically(tmp_path / "a.txt") as partial:
        partial.write_text("whole")
        remove_leftovers(tmp_path)
    assert all_names(tmp_path) == ["a.txt"] and (tmp_path / "a.txt").read_text() == "whole"


def test_the_guard_looks_at_the_moment_of_writing(tmp_path):
    source = write(tmp_path / "input", "mine")
    with protecting([source]), pytest.raises(ValueError, match="never overwritten"):  # noqa: SIM117
        with written_atomically(tmp_path / "result"):
            source.rename(tmp_path / "result")
    assert all_names(tmp_path) == ["result"] and (tmp_path / "result").read_text() == "mine"
    assert write(tmp_path / "result").read_text() == "new"


@unix_only
@pytest.mark.parametrize(("mode", "expected"), [(0o600, 0o600), (0o440, 0o640), (0o444, 0o644)])
def test_a_result_is_as_private_as_its_input_and_as_the_file_it_replaces(mode, expected, tmp_path):
    source, umask = write(tmp_path / "input"), os.umask(0o022)
    source.chmod(mode)
    with protecting([source]), written_atomically(tmp_path / "result") as partial:
        modes = [partial.stat().st_mode]
    modes += [(tmp_path / "result").stat().st_mode, write(source).stat().st_mode]
    os.umask(umask)
    assert list(map(stat.S_IMODE, modes)) == [expected] * 3


def test_a_full_disk_names_the_result(tmp_path):
    with pytest.raises(OSError, match=r"result\.png"), written_atomically(tmp_path / "result.png"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert all_names(tmp_path) == []


def test_a_folder_has_one_user_at_a_time(tmp_path):
    with sole_use_of(tmp_path / "run"):  # noqa: SIM117
        with pytest.raises(ValueError, match="another run"), sole_use_of(tmp_path / "run"):
            pass
    with sole_use_of(tmp_path / "run"):
        pass
    assert all_names(tmp_path / "run") == []
