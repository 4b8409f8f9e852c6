"""Launches kernels, for typed launchers and raw handles. Start at `launchers`."""
