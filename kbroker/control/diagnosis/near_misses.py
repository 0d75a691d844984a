"""Whether two topics' names differ by no more than a slip of the hand."""


def normalized(name: str) -> str:
    return name.lower().replace(".", "").replace("_", "").replace("-", "")


def is_near(one: str, other: str) -> bool:
    """Equal, or one slip apart: a letter added, lost, changed or swapped. A different digit is taken to be meant."""
    if abs(len(one) - len(other)) > 1 or min(len(one), len(other)) < 4:
        return one == other
    while one and one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    if one[:1].isdigit() or other[:1].isdigit():
        return False
    is_swap = one[:2] == other[:2][::-1] and one[2:] == other[2:]
    return one[1:] in (other, other[1:]) or one == other[1:] or is_swap
