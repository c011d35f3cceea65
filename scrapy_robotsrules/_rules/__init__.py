"""Parsing text such as ``noindex, max-snippet:50`` into rules."""
