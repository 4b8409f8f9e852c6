"""What is known of each resource, stream and context. Start at `resource`.

Lifetimes: `finalizers` tells that a resource was dropped, and `release` frees it once its
`fences` have passed. `backlog` waits for that, and `shutdown` runs at exit. `graph_handles`,
`context_stack` and `resource_types` serve particular kinds of resource.

Order: a `span` is one access of a call. A stream's `timeline` has marks that others can
wait for, and an allocation's `history` ties spans to marks. `residence` and `known_ranges`
tell where other libraries use the memory, and `other_copies` is what vendored copies of this
package share.
"""
