import pytest

from seams.kernel import Plugin, Row
from seams.shell.conformance import ShellConformance
from seams.shell.providers import bash_local, bash_sandbox


class TestBashLocal(ShellConformance):
    @pytest.fixture
    def row(self):
        return Row("bash-local", Plugin.of(bash_local))


class TestBashSandbox(ShellConformance):
    @pytest.fixture
    def row(self):
        return Row("bash-sandbox", Plugin.of(bash_sandbox))
