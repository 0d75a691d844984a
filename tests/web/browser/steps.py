"""What a user does on the page, and sees there."""


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def rows_of(page, table):
    return page.get_by_role("table", name=table).locator("tbody tr")


def send_message(page, value):
    press(page, "Send message")
    page.get_by_role("dialog").get_by_role("textbox", name="Value").fill(value)
    press(page, "Send")


def top_of(element):
    return element.bounding_box()["y"]


def assert_fits_a_narrow_window(page):
    page.set_viewport_size({"width": 380, "height": 700})
    overflows = page.locator("html, .card").evaluate_all("all => all.map(each => each.scrollWidth - each.clientWidth)")
    assert not any(overflows)
