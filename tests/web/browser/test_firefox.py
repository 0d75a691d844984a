"""The main path in Firefox."""

import pytest

from tests.support.firefox import firefox
from tests.web.scenes import commit

pytestmark = pytest.mark.full


def test_a_message_is_sent_found_and_read_and_its_group_is_rewound(console, wire, tmp_path):
    def press(label):
        page.click(f"//button[.='{label}']")

    with firefox(tmp_path) as page:
        page.command("Navigate", url=console.url)
        press("Create topic")
        page.type("//input[@name='name']", "orders")
        press("Create")
        press("Send message")
        page.type("//textarea[@name='value']", '{"name":"MÜLLER"}')
        press("Send")
        page.find("//a[.='orders, partition 0, offset 0']")
        console.post("/api/topics/orders/records", value="other")
        page.find("//span[.='2 messages shown, newest first']")
        page.type("//input[@name='text']", "müller")
        press("Search")
        page.find("//span[.='1 message shown, newest first']")
        page.click("//summary")
        assert page.text_of("//pre") == '{\n  "name": "MÜLLER"\n}'
        commit(wire, "billing", "orders", 2)
        page.click("//a[.='billing']")
        press("Rewind")
        assert page.text_of("//td[@data-title='Lag after']") == "2"
        press("Move offsets")
        page.find("//span[.='2 messages behind']")
        press("Copy")
        page.find("//span[starts-with(., 'Copied localhost:')]")
