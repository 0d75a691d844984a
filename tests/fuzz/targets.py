"""What can be fuzzed. A target gives sound `seeds`, and its `check` raises if an input shows a fault."""

from tests.fuzz.files import Files
from tests.fuzz.logins import Logins
from tests.fuzz.records import Batches, Codecs, MessageSets
from tests.fuzz.requests import Frames, Requests

TARGETS = {
    "frames": Frames,
    "requests": Requests,
    "sasl": Logins,
    "codecs": Codecs,
    "batches": Batches,
    "message-sets": MessageSets,
    "files": Files,
}
