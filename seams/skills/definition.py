"""The skills seam. An agent is always told a skill's name and description, and the rest only when it asks."""

from abc import ABC, abstractmethod

from seams.kernel import Registry, Service


class Skill(ABC):
    description: str

    @abstractmethod
    async def read(self, file: str | None = None) -> str:
        """Its instructions, or one of the files that come with it. Raises `NotFound` for any other."""


class Skills(Registry[Skill], Service, name="skills"):
    pass
