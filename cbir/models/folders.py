"""Finding a model among the folders that the user names."""

import json
import os
from pathlib import Path
from typing import Any

from cbir.errors import CbirError
from cbir.models import MODELS, Model, model_folders


def folder_of(model: Model, folders: tuple[str, ...]) -> Path | None:
    """The one of `folders` that holds `model`, or else the one that its variable names, or else None.

    A folder that holds no known model is an error, so that a mistyped one never leads to a download.
    """
    known = [each.model_type for each in MODELS]
    held = {}
    for folder in map(Path, folders):
        model_type = read_config(model, folder).get("model_type")
        if model_type == model.model_type or model_type not in known:
            held[folder.resolve()] = _checked(model, folder)
    if len(held) > 1:
        raise CbirError(
            f"{' and '.join(map(str, held.values()))} each hold {model.name}; give --weights only one"
        )
    if held:
        return held.popitem()[1]
    named = os.environ.get(model.variable)
    return _checked(model, Path(*model_folders(named))) if named else None


def read_config(model: Model, folder: Path) -> dict[str, Any]:
    """The folder's `config.json`."""
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        fault = "it has no config.json" if folder.is_dir() else "it is not a folder"
    except (OSError, ValueError, TypeError) as error:
        fault = f"config.json is unreadable ({error})"
    raise unusable(model, folder, fault)


def unusable(model: Model, folder: Path, fault: str) -> CbirError:
    """The error for a folder that does not hold the model."""
    return CbirError(
        f"cannot use the weights in {folder}: {fault}; for {model.name}, give --weights (or {model.variable}) "
        f"a folder with {', '.join(model.files)} from {model.repository}"
    )


def _checked(model: Model, folder: Path) -> Path:
    if (model_type := read_config(model, folder).get("model_type")) != model.model_type:
        raise unusable(model, folder, f"its model_type is {model_type!r}, not {model.model_type!r}")
    if missing := [name for name in model.files if not (folder / name).is_file()]:
        raise unusable(model, folder, f"it has no {' or '.join(missing)}")
    return folder
