from scop.conftest import build, scop

__all__ = ["build", "scop"]
