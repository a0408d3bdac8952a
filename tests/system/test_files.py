import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from drillyard.system import files


def test_a_write_is_synced_with_its_folder_and_only_its_owner_may_read_it(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))

    files.write(tmp_path / "record", "é")

    assert (tmp_path / "record").read_text("utf-8") == "é"
    assert (tmp_path / "record").stat().st_mode & 0o777 == 0o600
    assert synced == [(tmp_path / "record").stat().st_ino, tmp_path.stat().st_ino]


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    files.write(tmp_path / "record", "old")

    with pytest.raises(KeyboardInterrupt), files.replacing(tmp_path / "record") as file:
        file.write(b"half")
        raise KeyboardInterrupt

    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"record": "old"}


def test_writers_of_one_file_do_not_mix_their_texts(tmp_path):
    texts = [letter * 100_000 for letter in "abcdefgh"]

    with ThreadPoolExecutor(len(texts)) as pool:
        list(pool.map(lambda text: files.write(tmp_path / "record", text), texts))

    assert (tmp_path / "record").read_text() in texts


def test_a_record_is_rewritten_in_place_where_no_file_can_be_made(tmp_path, monkeypatch):
    def disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    files.write(tmp_path / "record", "a longer text")
    monkeypatch.setattr(files, "private", disk_full)

    files.write_even_if_full(tmp_path / "record", "short")

    assert (tmp_path / "record").read_text().strip() == "short"
    with pytest.raises(OSError, match="No space"):
        files.write_even_if_full(tmp_path / "new", "short")
