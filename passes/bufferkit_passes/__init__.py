"""The compiler: passes over MLIR modules. `bufferkit` is the public interface to it."""
