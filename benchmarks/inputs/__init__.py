"""Generators of large captures."""
