"""Rules in the files of a site: robots.txt and ``tdmrep.json``."""
