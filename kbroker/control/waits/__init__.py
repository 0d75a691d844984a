"""Waiting on the broker's own state. Events wake a wait, so one for records needs an open `AppendFeed`.

A wait goes on while a leader or a coordinator that it needs is missing.
"""

from kbroker.control.waits.failures import TooManyRecords, WaitTimedOut
from kbroker.control.waits.fetches import Fetches
from kbroker.control.waits.groups import wait_for_group, wait_until_caught_up, wait_until_consuming
from kbroker.control.waits.records import assert_no_more_records, wait_for_record, wait_for_records
from kbroker.control.waits.replicas import wait_until_in_sync

__all__ = [
    "Fetches",
    "TooManyRecords",
    "WaitTimedOut",
    "assert_no_more_records",
    "wait_for_group",
    "wait_for_record",
    "wait_for_records",
    "wait_until_caught_up",
    "wait_until_consuming",
    "wait_until_in_sync",
]
