"""Moves the overrides into the emitted modules, as source text. Start at `merger.merge`.

`reading` cuts a file into pieces, with `spans` and `scopes`. `placement` says which module
a file becomes, and where its imports lead. `selection` leaves out what the header cannot
support, and `members` changes the generated classes.
"""
