"""Dates as people write them."""

import re
from datetime import datetime


def parse_date_ms(text: str) -> int:
    """ISO 8601, in either case, or with the `UTC` that logs and databases print. Raises ValueError."""
    moment = datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", text.strip().upper()))
    try:
        return round(moment.timestamp() * 1000)
    except OSError:  # Windows knows local time only from 2 January 1970 to the year 3000, so today's offset must do
        return round(moment.replace(tzinfo=datetime.now().astimezone().tzinfo).timestamp() * 1000)
