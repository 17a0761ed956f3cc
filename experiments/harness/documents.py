"""TOML files that users write, and the tables in them."""

import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from experiments.harness.errors import InputError, choose, suggest

MAX_FILE_BYTES = 1_000_000
M = TypeVar("M", bound=BaseModel)


class Table(BaseModel):
    """Its keys may be in any case, with `-` or `_`. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, given: object) -> object:
        return spell(given, cls.model_fields) if isinstance(given, Mapping) else given


def plain(key: str) -> str:
    return "_".join(key.lower().replace("-", " ").split())


def spell(table: Mapping[str, Any], known: Collection[str], kind: str = "key") -> dict[str, Any]:
    """The table, with each key spelt as in `known`."""
    found: dict[str, Any] = {}
    for key, value in table.items():
        if (name := choose(kind, plain(key), known)) in found:
            raise InputError(f"{name} is given twice")
        found[name] = value
    return found


def validate(model: type[M], values: Mapping[str, object]) -> M:
    try:
        return model.model_validate(values)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        message = error["msg"].removeprefix("Value error, ")
        where = ".".join(part for part in error["loc"] if isinstance(part, str))
        if error["type"] == "missing":
            raise InputError(f"{where} is missing") from None
        if error["type"] == "literal_error":
            message += "." + suggest(str(error["input"]).lower(), re.findall("'(.*?)'", message))
        if where and not isinstance(error["input"], Mapping):
            where += f" is {error['input']!r}"
        raise InputError(f"{where}: {message}" if where else message) from None


def read(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(error.strerror) from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it as UTF-8") from None
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"it is longer than the limit of {MAX_FILE_BYTES:,} characters")
    if not text.strip():
        raise InputError("it is empty")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        at = re.search(r"at line (\d+)", str(error))
        line = f" in {text.split(chr(10))[int(at[1]) - 1][:60]!r}" if at else ""
        raise InputError(
            f'it is not TOML: {error}{line}. Write key = "value", with straight quotes round '
            "names and quantities, and start a line of other text with #"
        ) from None
