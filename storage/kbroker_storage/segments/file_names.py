"""A segment's files, and a snapshot, are named for an offset."""

INDEX_SUFFIXES = (".index", ".timeindex", ".txnindex")
_OFFSET_DIGITS = 20


def path_stem(folder: str, offset: int) -> str:
    return f"{folder}/{offset:0{_OFFSET_DIGITS}d}"


def offsets_named(names: list[str], suffix: str) -> list[int]:
    """The offsets, in order, of those files in `names` that are an offset followed by `suffix`."""
    stems = (name.removesuffix(suffix) for name in names if name.endswith(suffix))
    return sorted(int(stem) for stem in stems if len(stem) == _OFFSET_DIGITS and stem.isdecimal())
