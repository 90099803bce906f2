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
    """Whether it must stay: it is in a folder to keep or a photo manager's care, or a link leads to it."""
    reason: str = ""
    """Why it is kept or spare, in words."""


class Group(NamedTuple):
    """A file to keep, then its spare copies. Similar files follow, with theirs, only if they were asked for."""

    copies: list[Copy]

    @property
    def paths(self) -> list[str]:
        return [copy.path for copy in self.copies]

    @property
    def spare(self) -> list[str]:
        """The paths that can all be removed, without losing anything."""
        return [copy.path for copy in self.copies if copy.status == "spare"]


class Finding(NamedTuple):
    """Whether an index already holds a photo or a video."""

    path: str
    status: str
    """`known` if it would be spare beside an indexed file, and otherwise `new`."""
    copy: str | None
    """That indexed file."""
    reason: str | None = None
    """Why it is new, in words."""


class Overlap(NamedTuple):
    """How much of one folder is spare beside the files of another. Subfolders are counted by themselves."""

    folder: str
    keepers: str
    """The folder that holds the keepers. It may be the same one."""
    spare: int
    bytes: int
    """The length of the spare files."""
    pictures: int
    """All the pictures in `folder`, indexed or not."""
    others: int
    """Its subfolders, and its files that are neither pictures nor their companions."""

    def __str__(self) -> str:
        if self.spare < self.pictures:
            share = f"{self.spare:,} of the {self.pictures:,} pictures"
        else:
            share = f"all {self.spare:,} pictures" if self.spare > 1 else "the only picture"
        where = "spare beside others there" if self.keepers == self.folder else f"in {self.keepers}"
        text = f"{share} of {self.folder} {'is' if self.spare == 1 else 'are'} {where}"
        if self.others and self.spare == self.pictures:
            kind = "files or folders" if self.others > 1 else "file or folder"
            text += f", but it also holds {self.others:,} other {kind}"
        return text


class Transfer(NamedTuple):
    """One file that was to be moved or copied."""

    path: str
    to: str | None
    """Where it now is, or None if it was left alone."""
    status: str
    """`moved` or `copied`; `present` if an earlier run had copied it; or `failed`."""
    reason: str | None = None
    """Why it failed."""
