"""Checks a kernel's arguments, and packs them. Start at `signature`.

`descriptors` picks a codec for each type that a module declares: from `numbers`,
`narrow_floats`, `pointers`, `pointer_lists`, `views` and `wrappers`. `list_tables` has the
memory for a list's addresses. `records` and `struct_lists` convert structs, and
`field_order` compares a record's names with a struct's.
"""
