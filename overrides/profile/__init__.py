"""Measures the GPU's work.

`cu.profile`: `activities` has the interface, and `cupti` does the recording.
`cu.bench`: `timing` has the interface, `stopwatch` times one call, and `gates` holds
all streams back meanwhile.
"""
