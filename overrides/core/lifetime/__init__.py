"""Decides when the driver's objects are released. Start at `resource`.

`stream_state` and `context_state` hold what is known of each stream and context.
`release` frees a resource once its `fences` have passed. `capture_owners` and
`graph_handles` serve graphs, and `garbage` the cycle collector.
"""
