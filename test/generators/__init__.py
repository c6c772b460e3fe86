"""Generators of valid programs. Each program's `@main` returns a checksum of all that it reads."""
