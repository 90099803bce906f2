"""What `duplicates` and `diff` return."""

from typing import NamedTuple


class Copy(NamedTuple):
    """One file of a group. `distance` and `identical` (byte for byte) compare it with the group's first."""

    path: str
    width: int
    height: int
    bytes: int
    distance: float
    identical: bool
    status: str = "similar"
    """`keep` for the group's first, `spare` for one that can go, and `similar` for an edit or another shot."""
    keeper: str | None = None
    """For a spare file, the file that stays and shows everything that it shows."""
    protected: bool = False
    """Whether it is in a folder to keep or a photo manager's library, or a link in an indexed folder leads to it."""


class Group(NamedTuple):
    """A file to keep, then its spare copies. Similar files follow, with theirs, only if they were asked for."""

    copies: list[Copy]

    @property
    def paths(self) -> list[str]:
        return [copy.path for copy in self.copies]

    @property
    def spare(self) -> list[str]:
        """The paths that can all be removed, without losing anything that the pictures show."""
        return [copy.path for copy in self.copies if copy.status == "spare"]


class Finding(NamedTuple):
    """Whether an index already holds a photo."""

    path: str
    status: str
    """`known` if an indexed file shows everything that it shows, and otherwise `new`."""
    copy: str | None
    """That indexed file."""
