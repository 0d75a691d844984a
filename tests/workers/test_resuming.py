from tests.support.waiting import wait_until


def test_a_partition_that_was_paused_in_mid_fetch_resumes_after_the_others_ran_dry(scene):
    scene.create(partitions=2)
    scene.write(0, [b"key"] * 60)
    gate = scene.gate()
    member = scene.start(lambda record: record.partition == 0 and gate.wait(), max_in_flight=20)
    wait_until(lambda: 0 in member.stats() and member.stats()[0].in_flight >= 20, "the first partition to fill")
    scene.write(1, [b"key"] * 5)
    wait_until(lambda: len(scene.handled) == 5, "the second partition's records")
    gate.set()
    scene.wait_for_commits()
    scene.assert_all_handled_once_in_order("partition")
