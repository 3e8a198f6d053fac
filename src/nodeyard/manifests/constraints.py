"""How a string or a number breaks the `Meta` of its field. Each error completes a sentence about the field."""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import TypeAlias

from msgspec import Meta

from nodeyard.util.duration import parse_duration
from nodeyard.util.wording import quoted

# A violation says what is wrong with a value, and how to fix it.
_Violation: TypeAlias = tuple[str, str]
_DURATION_IN_WORDS = re.compile(
    r"[0-9]\s*(?:(?:[nuµm]s|[smhdw]|hr|wk)(?![a-zµ])|nano|micro|milli|sec|min|hour|day|week)", re.IGNORECASE
)
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)", re.ASCII)


@cache
def _pattern(go_pattern: str) -> re.Pattern[str]:
    """Go's `$` matches only at the very end, and its classes are ASCII."""
    return re.compile(re.sub(r"(?<!\\)\$(?=$|[|)])", r"\\Z", go_pattern), re.ASCII)


def text_violations(text: str, meta: Meta) -> Iterable[_Violation]:
    extra = meta.extra or {}
    if meta.min_length and len(text) < meta.min_length:
        yield "may not be empty" if meta.min_length == 1 else f"needs at least {meta.min_length} characters", "add some"
    if meta.max_length is not None and len(text) > meta.max_length:
        yield f"has {len(text)} characters, and may have {meta.max_length}", "shorten it"
    if meta.pattern and not _pattern(extra.get("pattern", meta.pattern)).search(text):
        form = extra.get("form") or meta.description or f"like {meta.pattern}"
        yield f"is {quoted(text)}, but must be {form}", extra.get("fix", "write it in that form")
    if (meta.extra_json_schema or {}).get("format") == "date-time" and not _is_timestamp(text):
        yield f"is {quoted(text)}, but must be a time such as 2025-01-31T12:00:00Z", "write it in that form"
    if (meta.extra_json_schema or {}).get("format") == "duration" and not _is_duration(text):
        yield f"is {quoted(text)}, but must be a duration such as 90s or 1h30m", "write it in that form"


def _is_duration(text: str) -> bool:
    """An API server also takes any text that holds a number and a unit in words, such as `2 days`."""
    try:
        parse_duration(text)
    except ValueError:
        return _DURATION_IN_WORDS.search(text) is not None
    return True


def _is_timestamp(text: str) -> bool:
    try:
        return bool(_RFC_3339.fullmatch(text) and datetime.fromisoformat(text.upper()))
    except ValueError:
        return False


def number_violations(number: float, meta: Meta) -> Iterable[_Violation]:
    if meta.ge is not None and not number >= meta.ge:
        yield f"is {quoted(number)}, and must be at least {meta.ge}", "raise it"
    if meta.le is not None and not number <= meta.le:
        yield f"is {quoted(number)}, and may be at most {meta.le}", "lower it"
    if meta.gt is not None and not number > meta.gt:
        yield f"is {quoted(number)}, and must be above {meta.gt}", "raise it"
    if meta.lt is not None and not number < meta.lt:
        yield f"is {quoted(number)}, and must be below {meta.lt}", "lower it"
