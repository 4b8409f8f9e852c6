"""Compares the packages of two headers, for `genlib diff`."""
