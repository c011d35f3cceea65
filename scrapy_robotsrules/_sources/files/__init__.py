"""Opt-outs in the metadata of images, PDFs and EPUBs."""
