"""Frozen types that the layers share. No I/O."""
