"""Decides what each C declaration is in Python. Start at `api.bind`.

From the bottom up: `tables` reads the exceptions to the rules; `model` and `types/`
give each C type a Python type; `roles/` defines what a parameter can mean, and `rules`
chooses its role; `functions`, `effects` and `methods` make the `wrappers`. Whatever
cannot be bound goes to `report`.
"""
