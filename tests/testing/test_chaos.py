"""Three real bugs that pass on a quiet broker: kafka_chaos catches each, and passes its correction."""

import re
from pathlib import Path

import pytest

from kbroker.control.chaos.rules import chaos_rules
from kbroker.control.faults.carried_errors import carried_errors
from tests.support.abandoned_joins import generation_after_an_abandoned_join
from tests.testing.applications import careless_producer, counting_consumer, retrying_producer

SCENARIOS = [retrying_producer, careless_producer, counting_consumer]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_quiet_broker_hides_the_bug(kafka_broker, scenario):
    scenario(kafka_broker, is_corrected=False)


@pytest.mark.full
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_ten_runs_catch_the_bug(run_pytest, scenario):
    source = f"""
        import sys, pytest
        sys.path.insert(0, {str(Path(__file__).parents[2])!r})
        from tests.testing.applications import {scenario.__name__} as scenario

        @pytest.mark.kafka_chaos(runs=10)
        def test_it(kafka_broker):
            scenario(kafka_broker, is_corrected=False)
    """
    output = run_pytest(source, "-x").stdout
    assert "AssertionError: the bug is caught" in output
    assert re.search(r"Faults that fired with seed \d+:\n  \w", output)


@pytest.mark.full
@pytest.mark.kafka_chaos(runs=50)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_correction_passes(kafka_broker, scenario):
    scenario(kafka_broker, is_corrected=True)


def test_chaos_answers_only_with_errors_that_kafka_gives():
    assert all(rule.code in carried_errors(rule.api_key) for rule in chaos_rules(1) if rule.code)


@pytest.mark.kafka_chaos(runs=1)
def test_a_join_that_its_client_gave_up_holds_no_rebalance(kafka_broker):
    assert generation_after_an_abandoned_join(kafka_broker.bootstrap_servers) == 2
