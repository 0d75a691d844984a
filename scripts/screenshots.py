"""Takes the console's pictures for the docs, from a real broker with real consumers. It needs Chromium."""

import json
import tempfile
from contextlib import closing
from pathlib import Path

from confluent_kafka import Consumer

from tests.support.browser import chromium
from tests.support.console import Console
from tests.support.processes import BrokerProcess

DOCS = Path(__file__).parent.parent / "docs"


def send_order(console: Console, number: int) -> None:
    order = {"order": 1000 + number, "total": number * 37 % 900 / 10, "currency": "EUR", "items": ["tea", "cups"]}
    console.post("/api/topics/orders/records", key=f"customer-{number * 7 % 90}", value=json.dumps(order))


def consumer(address: str, client_id: str) -> "closing[Consumer]":
    settings = {"group.id": "billing", "auto.offset.reset": "earliest", "heartbeat.interval.ms": 200}
    made = Consumer({"bootstrap.servers": address, "client.id": client_id, "auto.commit.interval.ms": 200, **settings})
    made.subscribe(["orders"])
    return closing(made)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        BrokerProcess(Path(folder), arguments=["--console"]) as broker,
        chromium() as browser,
    ):
        console = Console(broker)
        console.post("/api/topics", name="orders", partitions=3)
        page = browser.new_page(viewport={"width": 1040, "height": 800})
        with consumer(broker.address, "billing-1") as first, consumer(broker.address, "billing-2") as second:
            page.goto(f"{console.url}/#/groups?id=billing")
            for number in range(160):
                send_order(console, number)
                page.wait_for_timeout(50)
                for each in (first, second) if number < 60 or number % 4 == 0 else ():
                    each.poll(0)
            page.screenshot(path=DOCS / "console-group.png", full_page=True)
            page.goto(f"{console.url}/#/topics/orders")
            page.locator("summary").nth(1).click()
            page.get_by_text("paused while").wait_for()
            page.screenshot(path=DOCS / "console.png")


if __name__ == "__main__":
    main()
