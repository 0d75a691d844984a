import asyncio

from hypothesis import given, strategies

from kbroker.broker.runtime.timers import Timers
from kbroker.clock import Clock
from tests.support.strategies import numbers


class StoppedClock(Clock):
    now_ms = 0

    def monotonic_ms(self):
        return self.now_ms


STEPS = strategies.tuples(strategies.sampled_from(["set", "cancel", "advance"]), numbers(0, 3), numbers(1, 20))


@given(strategies.lists(STEPS, max_size=40))
def test_each_timer_fires_once_at_its_latest_deadline_and_in_order(steps):
    async def play():
        clock, deadlines, fired = StoppedClock(), {}, []
        timers = Timers(clock)
        for action, key, duration_ms in steps:
            if action == "set":
                deadlines[key] = clock.now_ms + duration_ms
                timers.set(key, deadlines[key], lambda key=key: fired.append(deadlines.pop(key)))
            elif action == "cancel":
                deadlines.pop(key, None)
                timers.cancel(key)
            else:
                clock.now_ms += duration_ms
                due = sorted(deadline for deadline in deadlines.values() if deadline <= clock.now_ms)
                fired.clear()
                timers.run_due()
                assert fired == due

    asyncio.run(play())
