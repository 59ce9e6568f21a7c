"""Reads a table from two engines in one form, chosen by the source's types, to compare them."""

import json
import re
import struct
from decimal import Decimal


def number(value):
    text = f"{Decimal(str(value)):f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def moment(value):
    """A date or time without a zero offset or zeros at the end of its fraction."""
    return re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", str(value).removesuffix("+00"))


def document(value):
    return json.dumps(json.loads(value, parse_float=Decimal, parse_int=Decimal), sort_keys=True,
                      default=lambda digits: [number(digits)])


# The first pattern that matches the start of the source's type says how both sides are read.
FORMS = {
    r"(tiny|small|medium|big)?int(eger)?\b|numeric|decimal|bool|year": number,
    r"float4|float\b": lambda value: struct.pack("f", float(value)).hex(),
    r"double|real": float,
    r"date|time": moment,
    r"json": document,
    r"char(acter)?\(": lambda value: value.rstrip(" "),
    r"": lambda value: value if isinstance(value, bytes) else str(value),
}
POSTGRES_VALUE = {16: lambda text: int(text == "t"), 17: lambda text: bytes.fromhex(text[2:])}


def qualified(table):
    return table if "." in table else f"public.{table}"


def types_of(database, table):
    if database.engine == "mysql":
        return database.types(table)
    if database.engine == "sqlite":
        return {name: re.sub("^float", "double", kind.lower()) for name, kind in database.sql(
            "SELECT name, type FROM pragma_table_info(?)", database.name_of(table))}
    return {name: re.sub("^real$", "float4", kind) for name, kind in database.sql("""
        SELECT attname, format_type(coalesce(nullif(typbasetype, 0), atttypid), atttypmod)
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid JOIN pg_class c ON c.oid = attrelid
        WHERE relnamespace::regnamespace || '.' || relname = %s AND attnum > 0
        AND attgenerated = '' ORDER BY attnum""", qualified(table))}


def stored_rows(database, table, columns):
    """Text as the server prints it, but bytes as bytes, booleans as 0 and 1, SQLite's as stored."""
    if database.engine == "postgres":
        return database.rows(qualified(table), columns, POSTGRES_VALUE)
    return database.rows(table, columns)


def both_sides(source, target, table):
    """The rows of `table` in `source` and in `target`. Within one engine nothing is converted."""
    types = types_of(source, table)
    sides = [stored_rows(database, table, list(types)) for database in (source, target)]
    if source.engine == target.engine:
        return sides
    forms = [next(form for pattern, form in FORMS.items()
                  if re.match(pattern, "" if kind.endswith("[]") else kind))
             for kind in types.values()]
    return [[tuple(None if value is None else form(value) for form, value in zip(forms, row))
             for row in rows] for rows in sides]
