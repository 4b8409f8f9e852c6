#!/bin/sh
# Makes headers/cuda.h from a CUDA version, a toolkit folder or a header; by default, from the pin.
exec "${PYTHON:-python}" -m genlib preprocess -o "$(dirname "$0")/../headers" "$@"
