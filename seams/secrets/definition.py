"""The secrets seam. A run names a secret; its value is resolved on the worker and never enters the ledger."""

from abc import ABC, abstractmethod

from seams.kernel import Service


class Secrets(Service, ABC, name="secrets"):
    @abstractmethod
    def names(self) -> list[str]:
        """Of those that this worker holds now."""

    @abstractmethod
    def get(self, name: str) -> str | None: ...

    @abstractmethod
    def masked(self) -> list[bytes]:
        """Every value that must not appear in stored output."""
