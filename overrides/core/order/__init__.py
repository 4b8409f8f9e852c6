"""Orders work across streams, so that results are those of the program's own order.

Start at `calls`, which stands around every call that queues work. `stream_choice` finds
the call's stream, and `captures` serves the calls that are recorded into a graph.
`guest_arrays` serves a capture that another copy of this package began.
`watching` waits for each launch under `CU_DEBUG=1`, and `causes` explains waits.
"""
