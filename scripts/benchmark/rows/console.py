"""The console on a topic of ten million records: 32 bytes each, in batches of 500, in one partition.

Page: Chromium, already running, loads the topic's address into a blank tab. The figure is the page's own clock when
its fifty newest records are in it. A first load, which fills the browser's cache with the scripts, is not counted.

Search: the whole topic is searched for text that only its oldest record has. Meanwhile one connection produces single
records to the same partition, one at a time. One figure is the slowest round trip. The other is how far the search
raises the broker's resident memory, as `ps` reports it between instalments, above what it was after one plain page.
"""

import itertools
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from kbroker_protocol.framing import encode_request
from scripts.benchmark.contenders import LATEST_TIMESTAMP, Contender, scratch_folder
from scripts.benchmark.load import KIB, batch_of
from scripts.benchmark.row import AtMost, OwnRow
from scripts.benchmark.rows.large_logs import QUICK_SHARE, TOPIC, send_all, slowest_produce_ms
from tests.support.console import Console
from tests.support.wire import Wire, produce_request

RECORD_COUNT = 10_000_000
RECORDS_PER_BATCH = 500
RECORDS = f"/api/topics/{TOPIC}/records"
NEEDLE = "a needle in the haystack"
# The page reports by itself: polling it would run Playwright's own large script in it while it loads.
NOTE_WHEN_SHOWN = """
new MutationObserver((_, observer) => {
  if (document.querySelectorAll(".record").length < 50) return;
  observer.disconnect();
  console.log(performance.now());
}).observe(document, { childList: true, subtree: true });
"""


@contextmanager
def filled_broker(contender: Contender, quick: bool) -> Iterator[tuple[Console, Wire]]:
    batch_count = int(RECORD_COUNT * (QUICK_SHARE if quick else 1)) // RECORDS_PER_BATCH
    frame = encode_request(produce_request(TOPIC, batch_of(RECORDS_PER_BATCH, 32), acks=1), 11)
    with scratch_folder() as folder, contender.build(folder) as server, Wire(server.address) as wire:
        console = Console(server)
        console.post(RECORDS, value=NEEDLE)
        send_all(wire, itertools.repeat(frame, batch_count))
        assert wire.list_offset(TOPIC, LATEST_TIMESTAMP).offset == batch_count * RECORDS_PER_BATCH + 1
        console.get(RECORDS)
        yield console, wire


def page_times_ms(contender: Contender, quick: bool) -> list[float]:
    from tests.support.browser import chromium

    with filled_broker(contender, quick) as (console, _), chromium() as browser:
        page = browser.new_page()
        page.add_init_script(NOTE_WHEN_SHOWN)
        times_ms = []
        for _ in range(2 if quick else 10):
            page.goto("about:blank")
            with page.expect_console_message(lambda message: message.type == "log") as shown:
                page.goto(f"{console.url}/#/topics/{TOPIC}")
            times_ms.append(float(shown.value.text))
        return times_ms[1:]


def search(console: Console, after_instalment: Callable[[], None] = lambda: None) -> None:
    page = {"records": [], "next": None}
    while not page["records"]:
        page = console.get(RECORDS, text=NEEDLE, cursor=page["next"])
        assert page["records"] or page["next"], "the search missed its record"
        after_instalment()
    assert [record["offset"] for record in page["records"]] == [0]


def slowest_produce_during_search(contender: Contender, quick: bool) -> list[float]:
    with filled_broker(contender, quick) as (console, wire), ThreadPoolExecutor(1) as thread:
        delays_ms = []
        for _ in range(1 if quick else 3):
            searching = thread.submit(search, console)
            delays_ms.append(slowest_produce_ms(wire, searching.done))
            searching.result()
        return delays_ms


def memory_growth_mib(contender: Contender, quick: bool) -> list[float]:
    with filled_broker(contender, quick) as (console, _):
        command = ["ps", "-o", "rss=", "-p", str(console.broker.process.pid)]
        sizes_kib = [int(subprocess.check_output(command))]
        search(console, lambda: sizes_kib.append(int(subprocess.check_output(command))))
        return [(max(sizes_kib) - sizes_kib[0]) / KIB]


ROWS = [
    OwnRow(
        name="console-page",
        title="Console page of a topic with ten million records",
        unit="ms",
        measure=page_times_ms,
        target=AtMost(200),
    ),
    OwnRow(
        name="console-search",
        title="Slowest produce while the console searches them",
        unit="ms",
        measure=slowest_produce_during_search,
        target=AtMost(50),
    ),
    OwnRow(
        name="console-memory",
        title="Memory that the search adds",
        unit="MiB",
        measure=memory_growth_mib,
        target=AtMost(5),
    ),
]
