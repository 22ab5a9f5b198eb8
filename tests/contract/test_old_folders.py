"""Clearing away the folders that workspaces have left on a volume."""

from types import SimpleNamespace

import pytest
from seams.workers.old_folders import clear_old_folders

from seams.ledger import fleet
from seams.workspace.volume import Volume

pytestmark = pytest.mark.anyio


async def test_a_folder_that_the_first_release_has_bound_again_stays(ledger, tmp_path):
    volume = Volume("disk", tmp_path / "disk")
    for name in ("reused", "unused"):
        (volume.path / name).mkdir(parents=True)
        ledger.write(fleet.leave_folder, volume.name, name, keep=True)
    ledger.write(fleet.bind, "reused", volume.name)
    await clear_old_folders(SimpleNamespace(ledger=ledger, root={Volume: volume}))
    assert [path.name for path in volume.path.glob("*used")] == ["reused"]
    assert ledger.read(fleet.old_folders_on, volume.name) == {}
