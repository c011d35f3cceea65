"""The Scrapy side: settings, middlewares, items and decisions."""
