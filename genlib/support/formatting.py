"""Lays out generated Python with black."""

import textwrap

WIDTH = 88


class Unformattable(Exception):
    """black cannot parse the text: its grammar lacks a few of Python's constructs."""


def docstring(*paragraphs: str, depth: int = 1) -> str:
    """A docstring, wrapped to fit at `depth` levels of indentation."""
    width = WIDTH - 4 * depth - 3
    filled = [
        (
            textwrap.fill(each, width, break_long_words=False, break_on_hyphens=False)
            if len(each) > width
            else each
        )
        for each in paragraphs
        if each
    ]
    body = "\n\n".join(filled)
    return f'"""{body}\n"""' if "\n" in body else f'"""{body}"""'


def format_python(text: str) -> str:
    # Imported late: black is slow to import, and a fully cached run does not need it.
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
