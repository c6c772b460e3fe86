"""`bufferkit-opt`: `mlir-opt`'s command line, with every upstream pass and ours."""
