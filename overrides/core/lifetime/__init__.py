"""What is known of each resource, stream and context. Start at `resource`.

Lifetimes: `release` frees a resource once its `fences` have passed, and `garbage` makes
that safe under the cycle collector. `graph_handles` and `resource_types` serve particular
kinds of resource.

Order: a `span` is one access of a call. A stream's `timeline` has marks that others can
wait for, and an allocation's `history` ties spans to marks. `residence` and `known_ranges`
tell where other libraries use the memory.
"""
