"""`kbroker dump`: what is in a partition's files, whether kbroker or Apache Kafka wrote them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import msgspec

from kbroker.cli.commands.inspection import Batch, Finding, Problem, base_offset_of, inspect_index, inspect_log
from kbroker.cli.rendering.output import counted, encode_json, local_time, remark, say
from kbroker.cli.rendering.progress import Progress, prints_to_a_file
from kbroker.cli.rendering.record_printers import as_text, headers_as_text
from kbroker.cli.rendering.terminal import BadInput, Failure, printable
from kbroker.control.topics.record_json import to_document
from kbroker_protocol.batch import COMPRESSION_MASK, NO_PRODUCER_ID
from kbroker_protocol.compression import Compression
from kbroker_protocol.records import Record

_SUFFIXES = (".log", ".index", ".timeindex", ".txnindex")
_CODECS = {codec.value: codec.name.lower() for codec in Compression}
# A control record's key is its version and its type.
_MARKERS: dict[bytes | None, str] = {b"\0\0\0\0": "abort", b"\0\0\0\1": "commit"}


@click.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("-q", "--quiet", is_flag=True, help="Only verify: print what is wrong, and the totals.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines: one for each batch, index entry or problem.")
def dump(path: Path, quiet: bool, as_json: bool) -> None:
    """Print and verify a segment, an index or a partition's folder.

    It needs no broker, and changes nothing. In a folder, the indexes are verified but not printed. The exit status is 1
    if anything is wrong.
    """
    totals: Counter[str] = Counter()
    is_folder = path.is_dir()
    named = None
    with _reading(path):
        files = _files_at(path)
    for file, finding in _inspect(path, files, show_progress=quiet or prints_to_a_file()):
        totals[type(finding).__name__] += 1
        if isinstance(finding, Batch) and not finding.header.is_control:
            totals["Record"] += len(finding.records)
        if not isinstance(finding, Problem) and (quiet or (is_folder and not isinstance(finding, Batch))):
            continue
        if as_json:
            click.echo(encode_json({"file": _name_of(file), **_to_document(finding)}))
            continue
        if is_folder and file != named:
            named = file
            click.secho(_name_of(file), bold=True)
        _print(finding)
    _report_totals(totals, len(files))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure(f"cannot read {error.filename or path}: {error.strerror}") from None


def _name_of(file: Path) -> str:
    return printable(file.name)


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        if path.suffix not in _SUFFIXES:
            raise BadInput(f"{path} is not a segment or an index: those end in {', '.join(_SUFFIXES)}")
        if path.suffix != ".log" and base_offset_of(path) is None:
            raise BadInput(f"{path} needs its original name, which gives the offset that its entries count from")
        return [path]
    children = sorted(path.iterdir())
    if files := [child for child in children if child.suffix in _SUFFIXES and base_offset_of(child) is not None]:
        return sorted(files, key=lambda file: (file.stem, _SUFFIXES.index(file.suffix)))
    partitions = [child for child in children if child.name.rpartition("-")[2].isdecimal()]
    example = max(partitions, key=lambda child: not child.name.startswith("__"), default=None)
    raise BadInput(
        f"{path} holds no segments; give one partition's folder" + (f", such as {example}" if example else "")
    )


def _inspect(path: Path, files: list[Path], *, show_progress: bool) -> Iterator[tuple[Path, Finding]]:
    next_offset = done_bytes = 0
    log_sizes = (file.stat().st_size for file in files if file.suffix == ".log")
    with _reading(path), Progress(sum(log_sizes), wanted=show_progress) as progress:
        for file in files:
            for finding in inspect_log(file, next_offset) if file.suffix == ".log" else inspect_index(file):
                if isinstance(finding, Batch):
                    next_offset = finding.header.last_offset + 1 if finding.records else next_offset
                    done_bytes += finding.header.size_bytes
                    progress.update(done_bytes, _name_of(file))
                yield file, finding


def _report_totals(totals: Counter[str], file_count: int) -> None:
    problems, batches, records = (totals.pop(kind, 0) for kind in ("Problem", "Batch", "Record"))
    amounts = (
        f"{counted(file_count, 'file')} (batches: {batches:,}, records: {records:,}, index entries: {totals.total():,})"
    )
    if problems:
        raise Failure(f"found {counted(problems, 'problem')} in {amounts}")
    remark(f"Nothing is wrong in {amounts}.")


def _to_document(finding: Finding) -> dict[str, object]:
    if not isinstance(finding, Batch):
        return {"type": "problem" if isinstance(finding, Problem) else "entry", **msgspec.structs.asdict(finding)}
    header = finding.header
    return {
        "type": "batch",
        "position": finding.position,
        "size": header.size_bytes,
        "base_offset": header.base_offset,
        "last_offset": header.last_offset,
        "leader_epoch": header.leader_epoch,
        "compression": _CODECS.get(header.attributes & COMPRESSION_MASK),
        "producer_id": header.producer_id,
        "producer_epoch": header.producer_epoch,
        "base_sequence": header.base_sequence,
        "transactional": header.is_transactional,
        "marker": _marker(finding),
        "records": [to_document(record) for record in finding.records],
    }


def _marker(batch: Batch) -> str | None:
    return _MARKERS.get(batch.records[0].key, "other") if batch.header.is_control and batch.records else None


def _print(finding: Finding) -> None:
    if isinstance(finding, Problem):
        click.secho(printable(f"problem at byte {finding.position}: {finding.description}"), fg="red")
    elif isinstance(finding, Batch):
        records = [] if finding.header.is_control else finding.records
        click.echo("\n".join([click.style(_batch_line(finding), dim=True), *map(_record_line, records)]))
    else:
        say("  ".join(f"{name.replace('_', ' ')} {value}" for name, value in msgspec.structs.asdict(finding).items()))


def _batch_line(batch: Batch) -> str:
    header = batch.header
    facts = [f"offsets {header.base_offset} to {header.last_offset}", f"{header.size_bytes} bytes"]
    if codec := header.attributes & COMPRESSION_MASK:
        facts.append(_CODECS.get(codec, f"codec {codec}"))
    if header.producer_id != NO_PRODUCER_ID:
        facts.append(f"producer {header.producer_id} epoch {header.producer_epoch}")
    if marker := _marker(batch):
        facts.append(f"{marker} marker")
    elif header.producer_id != NO_PRODUCER_ID:
        facts.append(f"sequence {header.base_sequence}{', transactional' if header.is_transactional else ''}")
    return f"batch at byte {batch.position}: {', '.join(facts)}"


def _record_line(record: Record) -> str:
    cells = [f"{record.offset:>8}", local_time(record.timestamp_ms), f"key={as_text(record.key)}"]
    cells.append(f"value={as_text(record.value)}")
    return "  ".join([*cells, headers_as_text(record)]).rstrip()
