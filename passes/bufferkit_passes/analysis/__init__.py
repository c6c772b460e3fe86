"""Control flow, aliases, liveness, calls and sizes. These modules read IR and never change it."""
