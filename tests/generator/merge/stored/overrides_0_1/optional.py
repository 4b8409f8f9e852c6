"""Needs a library that may be absent, and so counts on a late import."""

import a_library_that_is_absent


def converted(value: object) -> object:
    return a_library_that_is_absent.convert(value)
