"""Combining rules and the current time into ``Permissions``."""
