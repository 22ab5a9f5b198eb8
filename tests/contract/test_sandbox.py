import pytest

from seams.kernel import Plugin, Row
from seams.sandbox.conformance import SandboxConformance
from seams.sandbox.providers import bubblewrap


class TestBubblewrap(SandboxConformance):
    @pytest.fixture
    def row(self):
        return Row("bubblewrap", Plugin.of(bubblewrap))
