"""Changes to the generated API: every `@replaces` and `class X(cu.X)` is here.

A file holds one topic, such as `contexts` for opening and closing a `Ctx`.
"""
