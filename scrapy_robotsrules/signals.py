"""Signals that the add-on sends."""

decision_made = object()
"""Sent for each final response, redirect and failed download, with a ``decision``
dict::

    crawler.signals.connect(self.update_index, signal=decision_made)
"""
