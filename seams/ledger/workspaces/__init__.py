"""Named workspaces, as their owners list, remove and release them."""

from seams.ledger.workspaces.transitions import release, remove
from seams.ledger.workspaces.views import page

__all__ = ["page", "release", "remove"]
