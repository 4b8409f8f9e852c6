"""Writes the bound API as Python text. All knowledge of how to call the bindings is here."""
