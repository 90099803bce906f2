"""The interface's operations, and their OpenAPI description. `python -m cbir.server.openapi` prints it."""

import json
from typing import Any, NamedTuple

import msgspec

from cbir.server import requests

Schema = dict[str, Any]

_TEXT, _WHOLE, _NUMBER, _FLAG = ({"type": name} for name in ("string", "integer", "number", "boolean"))


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _object(optional: Schema | None = None, /, **required: Schema) -> Schema:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


_STATUS = {"enum": ["current", "changed", "out of reach"]}
_BOX, _OUTLINE = _list(_WHOLE), _list(_list(_WHOLE))
_REMARKS = {"command": _TEXT, "notices": _list(_TEXT)}
_HIT = _object(
    {"status": _STATUS, "matches": _WHOLE, "tagged": _FLAG, "poor": _FLAG},
    query=_TEXT,
    rank=_WHOLE,
    path=_TEXT,
    distance=_NUMBER,
)
_MATCH = _object(
    query=_TEXT,
    rank=_WHOLE,
    path=_TEXT,
    matches=_WHOLE,
    query_box=_BOX,
    box=_BOX,
    query_outline=_OUTLINE,
    outline=_OUTLINE,
    mirrored=_FLAG,
    status=_STATUS,
)
_COPY = _object(path=_TEXT, width=_WHOLE, height=_WHOLE, bytes=_WHOLE, status=_TEXT, reason=_TEXT)
_BLOB = _object(
    number=_WHOLE, area=_NUMBER, color=_TEXT, left=_WHOLE, top=_WHOLE, width=_WHOLE, height=_WHOLE
)
_TEXT_OR_NULL = {"type": ["string", "null"]}
_MEMBER = _object(path=_TEXT, group={"type": ["integer", "null"]})
_FINDING = _object(kind=_TEXT, path=_TEXT, other=_TEXT_OR_NULL, suggestion=_TEXT_OR_NULL, score=_NUMBER)
_TEXTS_BY_NAME = {"type": "object", "additionalProperties": _TEXT}


class Operation(NamedTuple):
    summary: str
    keywords: type[msgspec.Struct] | None
    answer: Schema | None
    """None for a JPEG."""
    methods: tuple[str, ...] = ("GET", "POST")


OPERATIONS = {
    "search": Operation(
        "The nearest pictures, as the objects of `cbir query -f jsonl`",
        requests.Search,
        _object(hits=_list(_HIT), method=_TEXT, **_REMARKS),
    ),
    "match": Operation(
        "The pictures that share an area with one, as the objects of `cbir match -f jsonl`",
        requests.Match,
        _object(hits=_list(_MATCH), **_REMARKS),
    ),
    "list": Operation(
        "Part of the list of pictures, as the objects of `cbir list -f jsonl`; the newest first unless sorted",
        requests.Listing,
        _object(pictures=_list(_object(path=_TEXT)), total=_WHOLE, version=_TEXT, **_REMARKS),
    ),
    "duplicates": Operation(
        "Groups of copies or bursts, as the objects of `cbir duplicates -f jsonl`",
        requests.Duplicates,
        _object(
            groups=_list(_object(paths=_list(_TEXT), spare=_list(_TEXT), copies=_list(_COPY))), **_REMARKS
        ),
    ),
    "group": Operation(
        "Each picture's group, as the objects of `cbir group -f jsonl`, and each event's first and last time",
        requests.Group,
        _object(
            pictures=_list(_MEMBER),
            periods={"type": "object", "additionalProperties": _list(_TEXT)},
            method=_TEXT_OR_NULL,
            **_REMARKS,
        ),
    ),
    "audit": Operation(
        "The objects of `cbir audit -f jsonl`, what each kind means, and whether leaks and labels were checked",
        requests.Audit,
        _object(
            findings=_list(_FINDING),
            kinds=_TEXTS_BY_NAME,
            method=_TEXT,
            has_split=_FLAG,
            has_labels=_FLAG,
            **_REMARKS,
        ),
    ),
    "blobs": Operation(
        "A picture's Blobworld regions, and the number of each pixel's region in a small copy",
        requests.OnePicture,
        _object(blobs=_list(_BLOB), labels=_list(_list(_WHOLE))),
    ),
    "picture": Operation("A picture as an upright sRGB JPEG", requests.Rendering, None),
    "thumbnail": Operation("An indexed picture, at most 320 pixels long", requests.Indexed, None),
    "index": Operation(
        "Facts about the index; `version` changes when it is replaced, and `lacks` has commands that add abilities",
        None,
        _object(
            cbir=_TEXT,
            version=_TEXT,
            indexes=_list(_TEXT),
            images=_WHOLE,
            roots=_list(_TEXT),
            descriptors=_list(_TEXT),
            approximate=_list(_TEXT),
            columns=_TEXTS_BY_NAME,
            cameras=_list(_TEXT),
            lacks=_TEXTS_BY_NAME,
        ),
        ("GET",),
    ),
    "openapi.json": Operation("This description", None, {"type": "object"}, ("GET",)),
}


def document() -> Schema:
    kinds = [each.keywords for each in OPERATIONS.values() if each.keywords]
    schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")[1]
    return {
        "openapi": "3.1.0",
        "info": {"title": "cbir serve", "version": "1"},
        "security": [{"token": []}],
        "paths": {
            f"/api/{name}": {
                method.lower(): _described(name, method, schemas) for method in operation.methods
            }
            for name, operation in OPERATIONS.items()
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _described(name: str, method: str, schemas: Schema) -> Schema:
    summary, keywords, answer, _ = OPERATIONS[name]
    described: Schema = {
        "operationId": f"{method.lower()}_{name.removesuffix('.json')}",
        "summary": summary,
        "responses": {
            "200": {"description": "The answer", "content": _json(answer) if answer else {"image/jpeg": {}}},
            "default": {"description": "An error", "content": _json(_object(error=_TEXT))},
        },
    }
    if keywords:
        reference = f"#/components/schemas/{keywords.__name__}"
        fields = schemas[keywords.__name__]["properties"]
        described["parameters"] = [
            {"name": field, "in": "query", "schema": {"$ref": f"{reference}/properties/{field}"}}
            for field in fields
            if field != "mask"
        ]
        if method == "POST":
            upload: Schema = {"image/*": {}} if "image" in fields and keywords is not requests.Indexed else {}
            described["requestBody"] = {"content": _json({"$ref": reference}) | upload}
    return described


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}


if __name__ == "__main__":
    print(json.dumps(document(), indent=1))
