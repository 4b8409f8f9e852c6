"""Generates `cu`, typed kernel launchers and CUDA loops from C declarations."""
