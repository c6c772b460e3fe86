"""Upstream's one-shot bufferize, behind guards against its miscompiles."""

from bufferkit_passes.bufferization.one_shot import OneShotBufferize

PASSES = (OneShotBufferize,)

__all__ = ["PASSES", "OneShotBufferize"]
