"""The example in docs/workers.md, run as it is printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import PATIENCE_S

PAGE = Path(__file__).parents[2] / "docs" / "workers.md"


def test_the_example_looks_up_each_job_and_dead_letters_the_bad_one(kafka_broker):
    [example] = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    kafka_broker.create_topic("jobs", partitions=2)
    for job in ["not an id", *map(str, range(40))]:
        kafka_broker.produce("jobs", job, key=job)
    environment = os.environ | {"BOOTSTRAP_SERVERS": kafka_broker.bootstrap_servers}
    with subprocess.Popen(
        [sys.executable, "-c", example], env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            kafka_broker.wait_until_caught_up("look-ups", timeout=PATIENCE_S)
            process.terminate()
            printed, _ = process.communicate(timeout=PATIENCE_S)
        finally:
            process.kill()
    assert process.returncode == 0
    assert sorted(printed.splitlines()) == sorted(f"job {job} is for customer {job % 7}" for job in range(40))
    assert [record.value for record in kafka_broker.records("jobs.dead")] == [b"not an id"]
