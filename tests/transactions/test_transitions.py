"""The end of a producer id's epochs, which is 32,766 transactions away for a test on the wire."""

import pytest
from msgspec.structs import replace

from kbroker.transactions import transitions
from kbroker.transactions.events import AbortCause
from kbroker.transactions.records import decode_record, encode_key, encode_value
from kbroker.transactions.transaction import NO_PRODUCER
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.producer import Producer

OLD, NEW = Producer(1, transitions.LAST_USABLE_EPOCH), Producer(2, 0)
NOW_MS = TIMEOUT_MS = 1000
EMPTY = replace(transitions.create("billing", TIMEOUT_MS, NOW_MS, lambda: OLD.id), producer=OLD)
ONGOING = transitions.add_partitions(EMPTY, OLD, {("orders", 0)}, NOW_MS, is_version_2=True)


def new_id():
    return NEW.id


def after_restart(transaction):
    return decode_record(encode_key(transaction.transactional_id), encode_value(transaction))


def test_the_last_commit_marks_with_the_old_id_and_hands_out_a_new_one():
    decided = after_restart(transitions.end_version_2(ONGOING, OLD, True, NOW_MS, new_id))
    assert (decided.producer, decided.next_producer) == (Producer(OLD.id, 2**15 - 1), NEW)
    done = after_restart(transitions.complete(decided, NOW_MS))
    assert done.producer == NEW
    assert transitions.end_version_2(done, OLD, True, NOW_MS, new_id) is done


def test_the_last_epoch_can_still_be_fenced():
    done = transitions.complete(transitions.fence(ONGOING, AbortCause.TIMED_OUT, NOW_MS, new_id), NOW_MS)
    with pytest.raises(KafkaError, match="INVALID_PRODUCER_ID_MAPPING"):
        transitions.check_writer(done, OLD)
    assert transitions.grant_epoch(done, OLD, TIMEOUT_MS, NOW_MS, new_id).producer == NEW


def test_only_the_producer_that_asked_for_the_new_id_may_ask_again():
    resumed = transitions.grant_epoch(EMPTY, OLD, TIMEOUT_MS, NOW_MS, new_id)
    assert resumed.producer == transitions.grant_epoch(resumed, OLD, TIMEOUT_MS, NOW_MS, new_id).producer == NEW
    taken_over = transitions.grant_epoch(EMPTY, NO_PRODUCER, TIMEOUT_MS, NOW_MS, new_id)
    with pytest.raises(KafkaError, match="PRODUCER_FENCED"):
        transitions.grant_epoch(taken_over, OLD, TIMEOUT_MS, NOW_MS, new_id)
