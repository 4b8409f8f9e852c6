"""`cu.profile`: `activities` has the interface, and `cupti` does the recording."""
