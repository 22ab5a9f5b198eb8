import pytest

from seams.spill.conformance import SpillStoreConformance
from seams.spill.providers.folder import FolderStore
from seams.spill.providers.s3 import S3Store
from seams.storage.conformance import StorageConformance
from seams.storage.providers.ledger import LedgerStorage


class TestFolderStore(SpillStoreConformance):
    @pytest.fixture
    def store(self, tmp_path):
        return FolderStore(tmp_path / "spills")


class TestS3Store(SpillStoreConformance):
    @pytest.fixture
    def store(self, s3):
        return S3Store(s3.url, s3.environ)


class TestLedgerStorage(StorageConformance):
    @pytest.fixture
    def storage(self, ledger):
        return LedgerStorage(ledger)
