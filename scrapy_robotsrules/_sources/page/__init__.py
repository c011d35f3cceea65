"""Rules in an HTML page: its meta tags, and the ``rel`` of its links."""
