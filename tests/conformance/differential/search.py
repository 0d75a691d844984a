"""Plays seeds until one differs, then takes steps out of it for as long as it still differs, and tells the story."""

import time

import msgspec

from tests.conformance.differential.play import Play

SHRINKING_S = 120


def compare(ours, theirs, scenario_type, seeds):
    """Returns every exchange, or raises AssertionError with the seed and the shortest sequence found."""
    exchanges = []
    for seed in seeds:
        steps = scenario_type.steps(seed)
        play = Play(ours, theirs, scenario_type).run(steps)
        if play.difference:
            shortest = shrink(steps, play, lambda fewer: Play(ours, theirs, scenario_type).run(fewer))
            raise AssertionError(f"{scenario_type.__name__} differs at seed {seed}:\n{story(shortest)}")
        exchanges += play.exchanges
    return exchanges


def shrink(steps, play, replay):
    """Drops runs of steps, ever shorter ones. What is left must differ in a request of the same kind."""
    deadline = time.monotonic() + SHRINKING_S
    size = len(steps)
    while size:
        count_before = len(steps)
        for start in reversed(range(0, len(steps), size)):
            if time.monotonic() > deadline:
                return play
            fewer = steps[:start] + steps[start + size :]
            attempt = replay(fewer)
            if attempt.difference and type(attempt.difference.request) is type(play.difference.request):
                steps, play = fewer, attempt
        if size > 1 or len(steps) == count_before:
            size //= 2
    return play


def story(play):
    lines = [f"{number}. v{one.version} {brief(one.request)}" for number, one in enumerate(play.exchanges, 1)]
    number = next(number for number, one in enumerate(play.exchanges, 1) if one is play.difference)
    lines += [f"The replies to {number} differ:", *differences(play.difference.ours, play.difference.theirs, "reply")]
    return "\n".join(lines).replace(play.prefix, "")


def differences(ours, theirs, path):
    if isinstance(ours, msgspec.Struct) and type(ours) is type(theirs):
        for name in ours.__struct_fields__:
            yield from differences(getattr(ours, name), getattr(theirs, name), f"{path}.{name}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif ours != theirs:
        yield f"  {path}: kbroker {brief(ours)}, Kafka {brief(theirs)}"


def brief(value):
    """Leaves out the fields that have their defaults."""
    if isinstance(value, list):
        return f"[{', '.join(map(brief, value))}]"
    if not isinstance(value, msgspec.Struct):
        text = repr(value)
        return text if len(text) < 80 else f"{text[:60]}... ({len(value)} long)"
    shown = [
        f"{field.name}={brief(getattr(value, field.name))}"
        for field in msgspec.structs.fields(value)
        if getattr(value, field.name) != (field.default_factory() if callable(field.default_factory) else field.default)
    ]
    return f"{type(value).__name__}({', '.join(shown)})"
