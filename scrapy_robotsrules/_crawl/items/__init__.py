"""Tagging and dropping items, and the files that media pipelines store for them."""
