"""Every page, with something on it. If SCREENSHOTS names a folder, pictures of each go there."""

import os
import re
from pathlib import Path

from playwright.sync_api import expect

from driver import both_languages
from shop import open_shop

SCREENSHOTS = os.environ.get("SCREENSHOTS")
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 740}
LOOKS = [(DESKTOP, "dark"), (DESKTOP, "light"), (PHONE, "light")] if SCREENSHOTS else [(PHONE, "light")]


def inspect(console, name):
    """Nothing may be wider than a phone, or show a gap in the data."""
    page = console.page
    assert not re.search(r"undefined|NaN|\[object|\{\w+\}", page.locator("body").inner_text()), name
    for size, scheme in LOOKS:
        page.set_viewport_size(size)
        if SCREENSHOTS:
            page.emulate_media(color_scheme=scheme)
            page.evaluate("scrollTo(0, 0)")
            page.wait_for_timeout(300 if name.startswith("map") else 0)
            file = f"{'zh' if console.is_chinese else 'en'}-{size['width']}-{scheme}-{name}.png"
            page.screenshot(path=Path(SCREENSHOTS, file), full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], name


@both_languages
def test_every_page_shows_its_content_and_fits_a_phone(visitor, ch, api):
    console = visitor
    open_shop(ch, api)
    console.page.goto(console.url)
    console.shows("Log in to manage this broker.")
    inspect(console, "login")
    console.log_in()
    console.settle()
    connection = api.read("connections")[0]["name"]

    for name, path, query, text in (
        ("overview", ["overview"], {}, "payments"),
        ("doctor", ["doctor"], {}, "mail.dlx"),
        ("single-node", ["cluster"], {}, console.t("This is a single node")),
        ("queues", ["queues"], {}, "orders.failed"),
        ("queues-empty", ["queues", "staging"], {}, console.t("No queues yet")),
        ("queue", ["queues", "/", "orders"], {}, "order-worker"),
        ("queue-gone", ["queues", "/", "gone"], {}, console.t("Not found")),
        ("exchanges", ["exchanges", "/"], {}, "x-delayed-message"),
        ("exchange", ["exchanges", "/", "shop"], {}, "payment.#"),
        ("bindings", ["bindings"], {}, "invoice.created"),
        ("map", ["map"], {}, "mail.dlx"),
        ("map-path", ["map", "/"], {"exchange": "shop", "key": "ordre.created"}, "order.*"),
        ("find", ["find"], {"id": "order-1"}, "reminders"),
        ("lost", ["lost", "/"], {}, "Invoice.created"),
        ("delayed", ["delayed"], {}, "reminders"),
        ("schedule", ["delayed", "/", "reminders"], {}, "order-5"),
        ("connections", ["connections"], {}, connection),
        ("connection", ["connections", "/", connection], {}, f"{connection} (1)"),
        ("channels", ["channels"], {}, f"{connection} (1)"),
        ("channel", ["channels", "/", f"{connection} (1)"], {}, "order-worker"),
        ("consumers", ["consumers"], {}, "order-worker"),
        ("policies", ["policies"], {}, "^orders$"),
        ("users", ["users"], {}, "shop-app"),
        ("user", ["users", "shop-app"], {}, "^shop"),
        ("vhosts", ["vhosts"], {}, "staging"),
        ("vhost", ["vhosts", "/"], {}, "shop-app"),
        ("definitions", ["definitions"], {}, console.t("The whole broker")),
        ("messages", ["queues", "/", "orders.failed", "messages"], {}, "order-6"),
    ):
        console.open(*path, **query)
        expect(console.main).to_contain_text(text)
        inspect(console, name)

    for name, summary, text in (
        ("dead-letter", "order-1", console.t("Dead-letter history")),
        ("exception", "order-6", "OrderListener.onOrder"),
        ("binary", "00 01 02", "00000040  40 41 42 43 44 45"),
    ):
        expect(console.open_message(summary)).to_contain_text(text)
        inspect(console, name)

    console.open("queues")
    console.press("Add a queue")
    console.add_entry("Dead-letter exchange", "x-dead-letter-exchange", "shop.dlx")
    console.add_entry("Message TTL", "x-message-ttl", "60000")
    inspect(console, "form")
