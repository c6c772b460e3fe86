"""Weights: arrays as MLIR resources and back, and the files that they are kept in."""

from bufferkit.weights.resources import Resource, dense_resource, live_resources, resource_array

__all__ = ["Resource", "dense_resource", "live_resources", "resource_array"]
