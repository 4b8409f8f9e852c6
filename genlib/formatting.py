"""Lays out generated Python with black."""


def format_python(text: str) -> str:
    # black takes long to import, and a run that finds all in a cache needs none of it.
    import black
    from black.mode import TargetVersion

    mode = black.Mode(target_versions={TargetVersion.PY311})
    return black.format_str(text, mode=mode)
