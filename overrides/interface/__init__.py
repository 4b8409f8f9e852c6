"""The only home of `@replaces` and of `class X(cu.X)`: what changes the generated API.

A file holds one topic, such as `contexts` for opening and closing a `Ctx`.
"""
