"""Subjects, contexts and versions, as requests spell them.

A subject outside the default context is `:.context:name`. With an empty name, that stands for the context itself.
"""

import re

from kbroker.schemas.errors import RegistryError, RegistryErrorCode
from kbroker.schemas.limits import MAX_NUMBER, MAX_SUBJECT_LENGTH
from kbroker.schemas.model import LATEST

DEFAULT_CONTEXT = "."
ANY_CONTEXT = ":*:"

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def split_subject(subject: str) -> tuple[str, str]:
    """The context, and the name within it."""
    if not subject.startswith(":."):
        return DEFAULT_CONTEXT, subject
    context, _, name = subject[1:].partition(":")
    return context, name


def context_of(subject: str) -> str:
    return split_subject(subject)[0]


def qualify(subject: str, context: str = DEFAULT_CONTEXT) -> str:
    """The one spelling under which a subject is stored. It is in `context` unless it names its own."""
    if subject.startswith(":."):
        context, subject = split_subject(subject)
    elif not context.startswith("."):
        context = f".{context}"
    return subject if context == DEFAULT_CONTEXT and not subject.startswith(":.") else f":{context}:{subject}"


def check_subject(subject: str, *, may_be_context: bool = False) -> None:
    name = split_subject(subject)[1]
    if len(subject) > MAX_SUBJECT_LENGTH:
        fault = f"is longer than {MAX_SUBJECT_LENGTH} characters"
    elif _UNPRINTABLE.search(subject):
        fault = "has a control character"
    elif not name and not may_be_context:
        fault = "has no name"
    elif name in ("__GLOBAL", "__EMPTY") or name.startswith((ANY_CONTEXT, ":.")):
        fault = "is reserved"
    else:
        return
    raise RegistryError(
        RegistryErrorCode.INVALID_SUBJECT, f"The subject {subject[:80]!r} {fault}. Choose another name."
    )


def has_prefix(subject: str, prefix: str) -> bool:
    """A prefix matches within its own context, or within all if it starts with `:*:`."""
    context, name = split_subject(subject)
    if prefix.startswith(ANY_CONTEXT):
        return name.startswith(prefix.removeprefix(ANY_CONTEXT))
    wanted_context, start = split_subject(prefix)
    return context == wanted_context and name.startswith(start)


def parse_version(version: str | int) -> int:
    """A number from 1, or LATEST."""
    text = str(version).strip().lower()
    if text in ("latest", "-1"):
        return LATEST
    if re.fullmatch("[0-9]{1,10}", text) and 1 <= int(text) <= MAX_NUMBER:
        return int(text)
    message = f"The specified version {text[:80]!r} is not a valid version id. Use 1 to {MAX_NUMBER}, or 'latest'."
    raise RegistryError(RegistryErrorCode.INVALID_VERSION, message)
