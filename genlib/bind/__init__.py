"""Decides what each C declaration is in Python. Start at `api.bind`.

From the bottom up: `tables` reads the exceptions; `model` and `types/` give each C type a
Python one; `roles/` says what a parameter can mean, and `rules` choose among those;
`functions`, `effects` and `methods` make the `wrappers`. Doubts go to `report`.
"""
