"""Takes secrets out of all that is recorded: by name, by shape, and by value once one is known."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ..model.paths import is_code
from ..model.setup import REDACTED
from .secret_names import is_a_word, is_credential_file, is_secret, points_to_secret, secrecy
from .secret_spans import MIN_SECRET_LENGTH, holds_secret, secret_spans


class Redactor:
    """Remembers each secret that it removes, so as to find it again where no name gives it away.

    `on_secret` tells other processes of one, and `new_from_others` gives theirs.
    """

    def __init__(
        self,
        on_secret: Callable[[str], object] = lambda secret: None,
        new_from_others: Callable[[], Sequence[str]] = tuple,
    ) -> None:
        self._on_secret, self._new_from_others = on_secret, new_from_others
        self._known: tuple[str, ...] = ()
        self._credential_files: set[str] = set()

    @property
    def known(self) -> tuple[str, ...]:
        """The longest first, since one may lie within another."""
        if new := self._new_from_others():
            self._add(*new)
        return self._known

    def _add(self, *secrets: str) -> None:
        self._known = tuple(sorted(dict.fromkeys((*self._known, *secrets)), key=len, reverse=True))

    def learn(self, secret: str) -> None:
        for part in map(str.strip, (*secret.splitlines(), repr(secret)[1:-1])):
            shortest = 2 * MIN_SECRET_LENGTH if part.isdigit() else MIN_SECRET_LENGTH
            if len(part) >= shortest and part != REDACTED and part not in self._known:
                self._add(part)
                self._on_secret(part)

    def setting(self, name: str, value: str) -> str:
        """The value of a variable, option or config key, as it may be stored."""
        is_named_so = is_secret(name, value)
        if (is_named_so or points_to_secret(name)) and os.path.isfile(value):
            self._credential_files.add(os.path.realpath(value))
        elif is_named_so:
            if secrecy(name) == "certain" or not is_a_word(value):
                self.learn(value)
            return REDACTED
        self._learn_from(value)
        return self._redacted(value)

    def _learn_from(self, value: str, *, is_code: bool = False) -> None:
        for start, end in secret_spans(value, is_code=is_code):
            for part in {value[start:end], value[start:end].rpartition(":")[2]}:
                if not is_a_word(part):
                    self.learn(part)

    def learn_from_code(self, content: bytes) -> None:
        """Learn the secrets that are typed into a program, in case they get printed."""
        self._learn_from(content.decode("utf-8", "replace"), is_code=True)

    def learn_from_file(self, content: bytes, *, is_credential: bool) -> None:
        """Learn the secrets in a file that was read and not saved, in case they get printed."""
        text = content.decode("utf-8-sig", "replace")
        self._learn_from(text)
        words = text.split() if is_credential else []
        for before, word in zip(["", *words], words, strict=False):
            if len(words) == 1 or before == "password":  # A token file, or a .netrc.
                self.learn(word)

    def variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        first = {name: self.setting(name, value) for name, value in sorted(variables.items())}
        return {name: self._without_known(value) for name, value in first.items()}

    def invocation(
        self, command: tuple[str, ...], variables: Mapping[str, str]
    ) -> tuple[tuple[str, ...], dict[str, str]]:
        """A command and its variables, either of which may repeat a secret of the other."""
        self.command(command)
        stored = self.variables(variables)
        return self.command(command), stored

    def command(self, arguments: Iterable[str]) -> tuple[str, ...]:
        arguments = list(arguments)
        list(self._arguments(arguments))  # Meet every secret first, so as to find its copies.
        return tuple(self._arguments(arguments))

    def _arguments(self, arguments: list[str]) -> Iterator[str]:
        name = ""
        for argument in arguments:
            key, equals, value = argument.partition("=")
            is_option = re.fullmatch(r"--[\w.-]+|-[A-Za-z][a-z_]{0,19}", key)
            if not is_option and is_secret(name, argument):
                yield self.setting(name, argument)
                name = name if name.endswith("s") else ""  # `--api-keys A B`
            elif equals and re.fullmatch(r"[\w.+~/-]+", key):
                yield f"{key}={self.setting(key, value)}"
                name = ""
            else:
                yield argument if is_option else self.setting(name, argument)
                # A name need not be an option: `--opts wandb.key X`.
                is_dotted = "." in key and secrecy(key) == "certain" and not os.path.exists(key)
                name = argument if is_option or (is_dotted and not is_code(key)) else ""

    def text(self, text: str) -> str:
        """Free text with each secret replaced by `REDACTED`."""
        return self._redacted(text)

    def _redacted(self, text: str) -> str:
        """A subclass may mask more in free text, but settings and files must stay comparable."""
        parts, position = list[str](), 0
        text = self._without_known(text)
        for start, end in sorted(secret_spans(text)):
            if start >= position:
                parts += text[position:start], REDACTED
            position = max(position, end)
        return "".join(parts) + text[position:]

    def _without_known(self, text: str) -> str:
        for secret in self.known:
            text = text.replace(secret, REDACTED)
        return text

    def finds_known(self, content: bytes) -> bool:
        return any(os.fsencode(secret) in content for secret in self.known)

    def is_credential_file(self, path: str) -> bool:
        return is_credential_file(path) or path in self._credential_files

    def content(self, content: bytes, name: str = "") -> bytes:
        """A file's bytes without its secrets; equal to them if it holds none."""
        text = content.decode("utf-8", "surrogateescape")
        if content.startswith((b"\xff\xfe", b"\xfe\xff")):
            text = content.decode("utf-16", "replace")
        elif b"\0" in content[:8192]:  # In binary data, only what is known can be told from noise.
            return self._without_known(text).encode("utf-8", "surrogateescape")
        if not self.finds_known(content) and not holds_secret(text, name):
            return content
        redacted = self._redacted(text)
        return content if redacted == text else redacted.encode("utf-8", "surrogateescape")

    def url(self, url: str) -> str:
        """A remote's or package's address without its credentials, and still fit to use."""
        return self.setting("", url).replace(f"://{REDACTED}@", "://")
