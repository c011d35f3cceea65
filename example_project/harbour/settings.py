BOT_NAME = "harbour"
SPIDER_MODULES = ["harbour.spiders"]
COMMANDS_MODULE = "harbour.commands"

ADDONS = {"scrapy_robotsrules.Addon": 500}
ROBOTSRULES_LOG_FILE = "output/%(name)s-decisions.jsonl"

ROBOTSTXT_OBEY = True
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False

START_URL = "http://127.0.0.1:8000/"
INDEX_FILE = "output/search.sqlite"
