"""Dates as people write them."""

import re
from datetime import datetime


def parse_date_ms(text: str) -> int:
    """ISO 8601, in either case, or with the `UTC` that logs and databases print. Raises ValueError."""
    return round(datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", text.strip().upper())).timestamp() * 1000)
