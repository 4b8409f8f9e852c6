"""Lays out generated Python with black."""

from .cache import Cache, code_version

FORMATTER = ("_black_version", __name__)
"""The modules whose code decides the layout."""


class Unformattable(Exception):
    """Python takes a few constructs that black's own grammar lacks."""


def format_python(text: str) -> str:
    # black takes long to import, and a run that finds all in a cache needs none of it.
    import black
    from black.mode import TargetVersion
    from black.parsing import InvalidInput

    mode = black.Mode(target_versions={TargetVersion.PY311})
    try:
        return black.format_str(text, mode=mode)
    except InvalidInput as error:
        line = "".join(str(error).splitlines()[1:2]).strip()
        raise Unformattable(
            f"black cannot parse `{line}`; write it another way"
        ) from None


def format_with_cache(text: str) -> str:
    cache, key = Cache("formatted"), code_version(FORMATTER) + text
    formatted: str | None = cache.get(key)
    if formatted is None:
        cache.put(key, formatted := format_python(text))
        cache.trim()
    return formatted
