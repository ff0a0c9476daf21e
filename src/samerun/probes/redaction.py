"""Takes secrets out of all that is recorded: by name, by shape, and by value once one is known."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from ..model.paths import is_code
from ..model.setup import REDACTED
from .secret_names import is_credential_file, is_secret, looks_random, points_to_secret, secrecy

#: Secrets whose issuers gave them a recognisable form, each after the text that it must contain.
#: Patterns are compiled only once that text is met, since most runs meet none.
_SHAPES = (
    ("hf_", r"hf_(?:[A-Za-z0-9]{30,}|(?=[a-z]*[A-Z0-9])[A-Za-z0-9]{16,})"),
    *((f"gh{kind}_", rf"gh{kind}_[A-Za-z0-9]{{20,}}") for kind in "pousr"),
    ("github_pat_", r"github_pat_\w{20,}"),
    ("glpat-", r"glpat-[\w-]{16,}"),
    ("sk-", r"sk-(?:(?:proj|ant|svcacct|or)-[\w-]{16,}|[A-Za-z0-9]{20,})"),
    ("AKIA", r"AKIA[0-9A-Z]{16}(?![0-9A-Z])"),
    ("ASIA", r"ASIA(?=[A-Z]*[0-9])[0-9A-Z]{16}(?![0-9A-Z])"),
    ("AIza", r"AIza[\w-]{35}"),
    ("xox", r"xox[abprs]-[\w-]{10,}"),
    ("wandb_v1_", r"wandb_v1_\w{20,}"),
    ("pypi-Ag", r"pypi-Ag[\w-]{30,}"),
    ("eyJ", r"eyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]{8,}"),
    ("hooks.slack.com/", r"(?<=hooks\.slack\.com/services/)[\w/]+"),
    ("/api/webhooks/", r"(?<=/api/webhooks/)[\w/-]+"),
    (
        "Basic ",
        r"(?<=[:=\"' ]Basic )(?=[A-Za-z]*[\d+/=]|[a-z]*[A-Z][a-z]*[A-Z][a-z]*[A-Z])[\w+/=]{8,}",
    ),
    ("Bearer ", r"(?<=Bearer )[\w.~+/=-]{16,}"),
    (
        "PRIVATE KEY",
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----(?:(?:\s|\\n)+[\w+/=]{16,})+"
        r"(?:(?:\s|\\n)+[\w+/=]*(?:\s|\\n)*-----END [A-Z ]+-----)?",
    ),
)
#: What lies between `://` and `@`. A password may hold `@` or `/`; a port is not a password.
_URL_USER = r"://([^\s/\"'<>?#]{1,500}|[^\s/:@\"'<>]{1,200}:(?!\d+/)[^\s@\"'<>]{1,300})@"
#: Where the part before `@` is an account or a container, unless it has a password.
_SCHEMES_WITH_PLAIN_USERS = ("ssh", "sftp", "abfs", "abfss", "wasb", "wasbs")
_URL_SIGNATURE = r"(?i)([?&](?:[\w-]{0,30}(?:token|signature|credential)|sig|key)=)[^\s&\"'<>]+"
_KEYWORDS = ("token", "key", "secret", "pass", "pwd", "credential", "auth")
_BEFORE_A_VALUE = r"[\w.-]{0,40}(?:[\"']|[ \t]{0,4}[=:])"
#: The end of a name, and what follows it. The look-ahead lets one value hold the next name.
_ASSIGNMENT = rf"""(?ix)
    (?:{"|".join(_KEYWORDS)}) [\w.-]{{0,40}}
    (?=
        (?P<separator>
            ["']? [ \t]{{0,4}} [=:] [ \t]{{0,4}}
          | ["'] , [ ]? (?= ["'] [^"'\n]{{1,200}} ["'] \) )
          | [ ]
        )
        (?: (?:basic|bearer|token) [ ] )?
        (?: "(?P<double>[^"\n]{{1,999}})"
          | '(?P<single>[^'\n]{{1,999}})'
          | (?P<bare>[^\s,;&"'}})\]]{{1,999}})
        )
    )
"""
#: Where code or a template says where a secret comes from.
_REFERENCE = r"[$<{\[=%]|[\w.]+[(\[]|(?:self|args|cfg|config|os|settings)\.|str\b"
#: What documentation has in the place of a secret, as in `--key=value`.
_PLACEHOLDER = r"(?i)value|x{3,}|\.{3}|\*{3,}|your[-_][a-z_-]+"
#: A shorter value would be found by chance in ordinary output.
_MIN_KNOWN_LENGTH = 6


class Redactor:
    """Remembers each secret that it removes, so as to find it again where no name gives it away."""

    def __init__(self, on_secret: Callable[[str], object] = lambda secret: None) -> None:
        self._on_secret = on_secret
        self._known: tuple[str, ...] = ()
        self._credential_files: set[str] = set()

    def learn(self, secret: str) -> None:
        for part in map(str.strip, (*secret.splitlines(), repr(secret)[1:-1])):
            shortest = 2 * _MIN_KNOWN_LENGTH if part.isdigit() else _MIN_KNOWN_LENGTH
            if len(part) >= shortest and part != REDACTED and part not in self._known:
                self._known = tuple(sorted((*self._known, part), key=len, reverse=True))
                self._on_secret(part)

    def setting(self, name: str, value: str) -> str:
        """The value of a variable, option or config key, as it may be stored."""
        is_named_so = is_secret(name, value)
        if (is_named_so or points_to_secret(name)) and os.path.isfile(value):
            self._credential_files.add(os.path.realpath(value))
        elif is_named_so:
            if secrecy(name) == "certain" or not _is_a_word(value):
                self.learn(value)
            return REDACTED
        self._learn_from(value)
        return self.text(value)

    def _learn_from(self, value: str) -> None:
        for start, end in _spans(value):
            for part in {value[start:end], value[start:end].rpartition(":")[2]}:
                if not _is_a_word(part):
                    self.learn(part)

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
        parts, position = list[str](), 0
        text = self._without_known(text)
        for start, end in sorted(_spans(text)):
            if start >= position:
                parts += text[position:start], REDACTED
            position = max(position, end)
        return "".join(parts) + text[position:]

    def _without_known(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, REDACTED)
        return text

    def finds_known(self, content: bytes) -> bool:
        return any(os.fsencode(secret) in content for secret in self._known)

    def is_credential_file(self, path: str) -> bool:
        return is_credential_file(path) or path in self._credential_files

    def content(self, content: bytes, name: str = "") -> bytes:
        """A file's bytes without its secrets; equal to them if it holds none."""
        text = content.decode("utf-8", "surrogateescape")
        if content.startswith((b"\xff\xfe", b"\xfe\xff")):
            text = content.decode("utf-16", "replace")
        elif b"\0" in content[:8192]:  # In binary data, only what is known can be told from noise.
            return self._without_known(text).encode("utf-8", "surrogateescape")
        if name.endswith(".py") and not self.finds_known(content) and not _has_literal_secret(text):
            return content
        redacted = self.text(text)
        return content if redacted == text else redacted.encode("utf-8", "surrogateescape")

    def url(self, url: str) -> str:
        """A remote's or package's address without its credentials, and still fit to use."""
        return self.setting("", url).replace(f"://{REDACTED}@", "://")


def _is_a_word(value: str) -> bool:
    """Such as "postgres" or "reward", which other text needs, even where it is also a password."""
    return re.fullmatch(r"[a-z]{1,9}", value) is not None


def _has_literal_secret(code: str) -> bool:
    """Python speaks of secrets, as in `self.password = password`, far more than it holds one."""
    for start, end in _spans(code):
        value, before = code[start:end], code[max(start - 3, 0) : start]
        is_literal = before.endswith(("'", '"', "://")) and re.fullmatch(r"[^\s{\[]{6,}", value)
        if (
            is_literal
            or looks_random(value)
            or any(hint in code[max(start - 30, 0) : end] for hint, _ in _SHAPES)
        ):
            return True
    return False


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """Where secrets lie in free text. Spans may overlap."""
    if len(text) < _MIN_KNOWN_LENGTH:
        return
    for hint, pattern in _SHAPES:
        if hint in text:
            for match in re.finditer(pattern, text):
                # Not the end of a word, as in "task-…". A colour code's last letter is no word.
                before = text[max(match.start() - 2, 0) : match.start()]
                if not re.search(r"(?<![\d\[\\])[A-Za-z]$", before):
                    yield match.span()
    if "://" in text:
        yield from _url_spans(text)
    lowered = text.lower()
    # A log may say "tokens/s" on every line, and searches that begin with a literal are quick.
    present = (keyword for keyword in _KEYWORDS if keyword in lowered)
    if any("--" in text or re.search(word + _BEFORE_A_VALUE, lowered) for word in present):
        yield from _assigned_spans(text)


def _url_spans(text: str) -> Iterator[tuple[int, int]]:
    if "@" in text:
        for match in re.finditer(_URL_USER, text):
            if ":" in match[1] or not text.endswith(_SCHEMES_WITH_PLAIN_USERS, 0, match.start()):
                yield match.span(1)
    if "?" in text:
        yield from ((match.end(1), match.end()) for match in re.finditer(_URL_SIGNATURE, text))


def _assigned_spans(text: str) -> Iterator[tuple[int, int]]:
    """Values in `password=x`, `"api_key": "x"`, `--token x` and `get("API_KEY", "x")`."""
    for match in re.finditer(_ASSIGNMENT, text):
        start = match.start()
        while start > max(0, match.start() - 60) and re.match(r"[\w.-]", text[start - 1]):
            start -= 1
        name, group = text[start : match.end()], match.lastgroup or "bare"
        value, is_option = match[group], name.startswith("--")
        if match["separator"] == " " and (not is_option or value.startswith("-")):
            continue
        if "," in match["separator"] and not name.isupper():
            continue
        if not is_secret(name, value) or re.match(_REFERENCE, value) or value == name:
            continue
        if re.fullmatch(_PLACEHOLDER, value):
            continue
        is_prose = ":" in match["separator"] and re.search(r"\w $", text[max(start - 2, 0) : start])
        if is_option or looks_random(value) or (name.isupper() and match["separator"] == "="):
            yield match.span(group)
        elif is_prose and value.isalpha():  # "I forgot my password: please help"
            continue
        elif secrecy(name) == "certain" and not re.fullmatch(r"[-.\d]{1,7}", value):
            yield match.span(group)
