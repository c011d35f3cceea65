from collections.abc import AsyncIterator, Iterator

from scrapy import Request, Spider
from scrapy.http import HtmlResponse, Response
from scrapy.linkextractors import LinkExtractor

from harbour.items import Document
from scrapy_robotsrules import snippet_selector


class DatasetSpider(Spider):
    name = "dataset"
    allowed_domains = ["127.0.0.1"]
    custom_settings = {
        "ROBOTSRULES_USER_AGENTS": ["harbourdata"],
        "ROBOTSRULES_DROP_REFUSED": ["ai_train"],
        "ITEM_PIPELINES": {"scrapy.pipelines.images.ImagesPipeline": 1},
        "IMAGES_STORE": "output/images",
        "FEEDS": {"output/dataset.jsonl": {"format": "jsonlines", "mode": "overwrite"}},
    }
    links = LinkExtractor()

    async def start(self) -> AsyncIterator[Request]:
        yield Request(self.settings["START_URL"])

    def parse(self, response: Response) -> Iterator[Document | Request]:
        if not isinstance(response, HtmlResponse):
            return
        page = snippet_selector(response)
        yield Document(
            url=response.url,
            text=" ".join(page.css("p ::text").getall()),
            image_urls=[
                response.urljoin(s) for s in page.css("img::attr(src)").getall()
            ],
        )
        yield from response.follow_all(self.links.extract_links(response))
