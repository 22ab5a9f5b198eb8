"""`seams backup` of a service at work, and `seams restore` into another home."""

import io
import os
import shutil
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from seams.cli import archive
from support.command_line import ForkedCommandLine
from support.waiting import until

from seams import Client


def client_of(seams):
    return Client(seams.service()["url"], (seams.home / "token").read_text())


def test_a_backup_taken_under_load_restores_runs_output_workspaces_secrets_and_open_work(tmp_path):
    file, saved, printed = tmp_path / "backup.tar.gz", threading.Event(), "".join(f"{n}\n" for n in range(1, 20001))

    def keep_busy(client):
        while not saved.is_set():
            client.run("seq 20000", name="load").wait()

    with ForkedCommandLine(tmp_path / "old") as old, ForkedCommandLine(tmp_path / "new") as new:
        said = old.up()
        assert f"The console: {old.service()['url']}/#" in said and " workspaces" in old("status").stdout
        (old.home / "secrets").mkdir(exist_ok=True)
        (old.home / "secrets" / "DEPLOY").write_text("hunter2hunter2")
        with client_of(old) as client, ThreadPoolExecutor() as pool:
            client.run("seq 20000; echo kept > file; ln -s file link", name="load", workspace="site").wait()
            own = client.create_session().id
            client.run("echo own > file", workspace=own).wait()
            schedule = client.schedule(every="1d", run="true")
            waiting = client.run("true", labels={"gpu": "a100"})
            load = pool.submit(keep_busy, client)
            try:
                until(lambda: len(client.runs(name="load", state="succeeded").items) > 1)
                old("backup", file)
            finally:
                saved.set()
            load.result()
            client.run("true", name="too-late").wait()
        assert file.stat().st_mode & 0o777 == 0o600
        assert "is running" in old("restore", file, code=1).stderr

        (cut := tmp_path / "cut.tar.gz").write_bytes(file.read_bytes()[:-20])
        assert "Nothing was restored" in new("restore", cut, code=1).stderr
        assert os.listdir(new.home) == []
        new("restore", file)
        shutil.rmtree(new.home / "workspaces" / own)
        new.up()
        with Client(new.service()["url"], (old.home / "token").read_text()) as client:
            ended = client.runs(name="load", state="succeeded", limit=None).items
            assert len(ended) > 1 and not client.runs(name="too-late").items
            assert all(b"".join(client.spill(run.stdout.locator)).decode() == printed for run in ended)
            assert [each.id for each in client.schedules().items] == [schedule.id]
            assert waiting.id in [run.id for run in client.runs(q="true").items if not run.state.final]
            job = client.run('cat link; echo "${#DEPLOY}"', workspace="site", secrets=["DEPLOY"]).wait()
            assert job.stdout.preview == "kept\n14\n"
            assert client.run("cat file", workspace=own).wait().stdout.preview == "own\n"


@pytest.mark.parametrize("name", ["../outside/file", "link/file", "link"])
def test_an_entry_of_an_archive_lands_nowhere_but_in_the_home(tmp_path, name):
    (outside := tmp_path / "outside").mkdir()
    (home := tmp_path / "home").mkdir()
    with tarfile.open(tmp_path / "odd.tar.gz", "w:gz") as odd:
        manifest, link, text = tarfile.TarInfo("seams-backup.json"), tarfile.TarInfo("link"), b'{"version": 1}'
        manifest.size, link.type, link.linkname = len(text), tarfile.SYMTYPE, str(outside)
        odd.addfile(manifest, io.BytesIO(text))
        odd.addfile(link)
        odd.addfile(tarfile.TarInfo(name))
    with pytest.raises(tarfile.ReadError, match="out of place"):
        archive.unpack(tmp_path / "odd.tar.gz", home)
    assert os.listdir(outside) == []
