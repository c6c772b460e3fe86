"""Outlines each `linalg.generic` into a function, shared among equal ops and ordered for speed."""
