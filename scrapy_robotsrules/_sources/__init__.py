"""Finding rules in headers, meta tags, file metadata, robots.txt and tdmrep.json."""
