"""From buffer programs to the LLVM dialect, and the native support code that they call."""
