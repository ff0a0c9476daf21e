"""Scans packs, reports, patches, comparisons and exports for secrets."""

import contextlib
from typing import Any, TypeVar

from ..model.errors import FormatError
from ..model.paths import absolute
from ..probes.process.variables import inherited_variables
from ..redaction.redactor import Redactor
from ..redaction.secret_names import is_secret, looks_random, secrecy
from ..redaction.secret_spans import MIN_SECRET_LENGTH, secret_spans
from ..runs.open import StoredRun
from . import binary, issued_keys

T = TypeVar("T")

#: A larger file is data, and is not searched for secrets that a run might have printed.
_MAX_CODE_BYTES = 1024 * 1024


class SecretScanner(Redactor):
    """A Redactor that also knows the present environment's secrets and many issuers' keys.

    Settings and the content of files come out of it as they do when a run is recorded, so that the
    two still compare.
    """

    def __init__(self) -> None:
        super().__init__()
        self.variables(inherited_variables())

    def learn_from_run(self, stored: StoredRun) -> None:
        """Learn the secrets that are written in a run's code, since it may have printed them."""
        files = {
            file.hash
            for attempt in stored.run.attempts
            for root, manifest in attempt.setup.manifests.items()
            for name, file in manifest.items()
            if file.kept
            and file.size <= _MAX_CODE_BYTES
            and absolute(name, root) in attempt.setup.used
        }
        for name in files:
            with contextlib.suppress(FormatError):
                self.learn_from_code(stored.objects.get(name))

    def text(self, text: str) -> str:
        return super().text(issued_keys.mask_keys(text))

    def record(self, record: T) -> T:
        """A record with every text in it masked, at any depth."""
        value: Any = record
        if isinstance(value, str):
            value = self.text(value)
        elif isinstance(value, dict):
            value = {self.record(key): self.record(item) for key, item in value.items()}
        elif type(value) in (list, tuple):
            value = type(value)(map(self.record, value))
        elif isinstance(value, tuple):
            value = type(value)(*map(self.record, value))
        masked: T = value
        return masked

    def finds_in_file(self, content: bytes, name: str) -> bool:
        """Whether a file holds a secret. Archives and pickles are looked into."""
        return any(self._finds_in_plain(*file) for file in binary.unpack(content, name))

    def finds_in_record(self, block: bytes) -> bool:
        """Whether some whole lines of one of a run's own files hold a secret."""
        spans = secret_spans(block.decode("utf-8", "replace"), is_code=True)
        return self.finds_known(block) or any(spans) or issued_keys.has_key(block)

    def _finds_in_plain(self, content: bytes, name: str) -> bool:
        if self.content(content, name) != content or issued_keys.has_key(content):
            return True
        texts, entries = binary.read_pickles(content)
        if any(_is_secret_entry(*entry) for entry in entries):
            return True
        if b"\0" in content:
            texts += binary.printable_texts(content)
        return bool(texts) and self.finds_in_record("\n".join(texts).encode("utf-8", "replace"))


def _is_secret_entry(name: str, value: str) -> bool:
    """A table of data may give any word for "key" or "secret", so a plain word does not count."""
    if len(value) < MIN_SECRET_LENGTH or not is_secret(name, value):
        return False
    return looks_random(value) or (secrecy(name) == "certain" and name != "secret")
