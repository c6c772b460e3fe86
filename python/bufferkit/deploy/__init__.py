"""Ahead of time: a model as an object file, a C header and its weights."""

from bufferkit.deploy.builder import Built, build

__all__ = ["Built", "build"]
