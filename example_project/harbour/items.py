from dataclasses import dataclass, field


@dataclass
class Page:
    url: str
    preview: dict
    # Scrapy logs each item, and this text may not be shown.
    match_on: str = field(repr=False)
    cached: str | None = None
    image_urls: list[str] = field(default_factory=list)
    images: list[dict] = field(default_factory=list)
    robots: dict | None = None


@dataclass
class Document:
    url: str
    text: str
    image_urls: list[str]
    images: list[dict] = field(default_factory=list)
    robots: dict | None = None
