"""The keywords that each request takes. These declarations check them, and also make the OpenAPI file."""

import json
import re
from typing import Annotated, Any, Literal, NamedTuple, TypeVar
from urllib.parse import parse_qs

import msgspec
from msgspec import Meta, Struct

from cbir.errors import UsageError, unknown
from cbir.server.refusals import MOST_CHARACTERS, MOST_EXAMPLES, MOST_RESULTS

T = TypeVar("T")
K = TypeVar("K", bound=Struct)

LONGEST_JPEG = 65_500

Text = Annotated[str, Meta(max_length=MOST_CHARACTERS)]
Few = Annotated[list[T], Meta(max_length=MOST_EXAMPLES)]
Count = Annotated[int, Meta(ge=1, le=MOST_RESULTS)]
Numbers = Text | Few[float | Text]
"""As the command line takes them, such as `"10%,10%,50%,300"`, or as a list."""


class Upload(Struct, forbid_unknown_fields=True):
    """The bytes of an image file."""

    base64: bytes


Picture = Text | Upload
"""The path of an indexed picture, or an uploaded one."""
Example = Picture | list[float]


class Narrowed(Struct, forbid_unknown_fields=True):
    where: Text | Few[Text] | None = None
    taken: Text | int | None = None
    near: Numbers | None = None
    tag: Text | Few[Text] | None = None
    under: Text | Few[Text] | None = None
    among: Text | list[Text] | None = None


class Search(Narrowed):
    """The keywords of `Index.search`, and the `columns` to add to each hit."""

    image: Example | None = None
    method: Text | None = None
    k: Count = 10
    region: Numbers | None = None
    mask: Upload | None = None
    at: Numbers | None = None
    color: Text | None = None
    like: Picture | Few[Example] = []
    unlike: Picture | Few[Example] = []
    text: Text | None = None
    not_text: Text | Few[Text] = []
    blobs: Text | None = None
    relative: bool = False
    metric: Text | None = None
    fusion: Literal["gauss", "raw"] = "gauss"
    rerank: Text | None = None
    include_self: bool = False
    max_distance: float | None = None
    one_per: Text | None = None
    stack: bool = False
    approximate: bool = False
    columns: Text | Few[Text] | None = None


class Match(Narrowed):
    """The keywords of `Index.match`."""

    image: Picture | None = None
    k: Count = MOST_RESULTS
    region: Numbers | None = None
    include_self: bool = False


class Listing(Narrowed):
    """The keywords of `Index.list`, and the part of the list that is wanted."""

    sort: Text | None = None
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Count = 100


class Duplicates(Narrowed):
    """Keywords of `Index.duplicates`."""

    similar: bool = False
    bursts: bool = False


class Group(Narrowed):
    """The keywords of `Index.group`."""

    by: Literal["look", "time"] = "look"
    n: Annotated[int, Meta(ge=1)] | None = None
    method: Text | None = None


class Audit(Narrowed):
    """Keywords of `Index.audit`. `labels` is `folders` or a column, and never a file."""

    labels: Text | None = None
    method: Text | None = None
    train: Text | Few[Text] = []
    test: Text | Few[Text] = []
    split: Text | None = None


class OnePicture(Struct, forbid_unknown_fields=True):
    """A picture."""

    image: Picture | None = None


class Indexed(Struct, forbid_unknown_fields=True):
    """The path of an indexed picture."""

    image: Text


class Rendering(OnePicture):
    """A picture, and the longest side to reduce it to; 0 keeps every pixel."""

    size: Annotated[int, Meta(ge=0, le=LONGEST_JPEG)] = 0


class Raw(NamedTuple):
    """A request as it arrived."""

    query_string: bytes = b""
    body: bytes = b""


def parse(kind: type[K], raw: Raw) -> K:
    """The keywords in the address, and those of a JSON body over them. Any other body is the `image`."""
    pairs = parse_qs(raw.query_string.decode("latin-1"), keep_blank_values=True, errors="surrogateescape")
    given: dict[str, Any] = {name: each[0] if len(each) == 1 else each for name, each in pairs.items()}
    given.pop("token", None)
    # No image format starts like JSON, and clients often send a wrong Content-Type or none.
    if raw.body[:1024].lstrip().startswith((b"{", b"[", b"\xef\xbb\xbf")):
        given |= _json_object(raw.body)
    elif re.match(rb"--\S+\r\ncontent-disposition:|\w+=", raw.body[:1024], re.IGNORECASE):
        raise UsageError("the body is a form; send JSON, or a picture's own bytes: curl --data-binary @FILE")
    elif raw.body:
        if "image" in given or "image" not in kind.__struct_fields__:
            raise UsageError("the body of this request must be a JSON object")
        given["image"] = {"base64": raw.body}
    if wrong := given.keys() - set(kind.__struct_fields__):
        raise unknown("keyword", min(wrong)[:80], kind.__struct_fields__)
    if type(given.get("blobs")) is int:
        given["blobs"] = str(given["blobs"])
    try:
        return msgspec.convert(
            {name: each for name, each in given.items() if each is not None}, kind, strict=False
        )
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(str(error).replace("`$.", "`")) from None


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        # Unlike msgspec, this reads the escapes that stand for a name's bytes that are not UTF-8.
        found = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the body is not valid JSON: {error}") from None
    if not isinstance(found, dict):
        raise UsageError('the body must be an image or a JSON object, such as {"text": "a dog"}')
    return found
