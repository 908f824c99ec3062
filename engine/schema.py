"""Records to Arrow tables, under a schema derived from their fields rather than their values."""

from collections.abc import Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pyarrow as pa
import pyarrow.json
from pydantic import BaseModel

_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


@cache
def schema_of(model: type[BaseModel]) -> pa.Schema:
    return pa.schema([(name, _type(info.annotation)) for name, info in model.model_fields.items()])


def to_table(records: Sequence[BaseModel], model: type[BaseModel]) -> pa.Table:
    # Arrow parses JSON faster than it converts Python objects, for which it also imports pandas.
    lines = "\n".join(record.model_dump_json(context="arrow") for record in records).encode()
    return pyarrow.json.read_json(
        pa.BufferReader(lines),
        pyarrow.json.ReadOptions(use_threads=False, block_size=min(len(lines) + 1, 1 << 30)),
        pyarrow.json.ParseOptions(schema_of(model), unexpected_field_behavior="error"),
    )


def _type(annotation: Any) -> pa.DataType:
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):
        return _type(next(arg for arg in get_args(annotation) if arg is not NoneType))
    if origin in (Literal, dict):
        return pa.string()
    if origin is list:
        return pa.list_(_type(get_args(annotation)[0]))
    if issubclass(annotation, BaseModel):
        return pa.struct(schema_of(annotation))
    return next(arrow for python, arrow in _SCALARS.items() if issubclass(annotation, python))
