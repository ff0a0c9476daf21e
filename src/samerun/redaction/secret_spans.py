"""Where secrets lie in free text: told by their shape, by a name, or by the place they stand in."""

import re
from collections.abc import Iterator

from .secret_names import is_a_word, is_secret, looks_random, repeats_name, secrecy

Span = tuple[int, int]

#: A shorter value would be found by chance in ordinary output.
MIN_SECRET_LENGTH = 6

#: Languages in which a value is in quotes, and a bare word is a name.
_PROGRAM_SUFFIXES = (
    *(".py", ".pyi", ".pyx", ".ipynb", ".R", ".jl", ".js", ".ts", ".java", ".go", ".rs"),
    *(".c", ".h", ".cc", ".cpp", ".hpp", ".cu"),
)
_DOCUMENT_SUFFIXES = (".md", ".rst")

#: Between two lines of a private key, which may be in a patch or in a string.
_BREAK = r"""(?:[\s"',-]|\\+[nr"]){1,80}"""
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
    ("wandb_v", r"wandb_v1_\w{20,}"),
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
        rf"-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY[A-Z ]{{0,10}}-----(?:{_BREAK}[\w+/=]{{16,}})+"
        rf"(?:(?:{_BREAK}[\w+/=]+)?{_BREAK}-----END [A-Z ]+-----)?",
    ),
)
#: What lies between `://` and `@`. A password may hold `@` or `/`; a port is not a password.
_URL_USER = r"://([^\s/\"'<>?#]{1,500}|[^\s/:@\"'<>]{1,200}:(?!\d+/)[^\s@\"'<>]{1,300})@"
#: Where the part before `@` is an account or a container, unless it has a password.
_SCHEMES_WITH_PLAIN_USERS = (
    *("ssh", "sftp", "abfs", "abfss", "wasb", "wasbs"),
    *("mysql", "postgres", "postgresql", "mongodb"),
)
_URL_SIGNATURE = r"(?i)([?&](?:[\w-]{0,30}(?:token|signature|credential)|sig|key)=)[^\s&\"'<>]+"

#: In JSON, as in a notebook, a backslash comes before it.
_QUOTE = r"""\\{0,3}["']"""
_STRING = rf"""[bru]?{_QUOTE}[^"'\n]{{0,200}}["']"""
_VALUE = r"""(?: [bruf]? \\{0,3}
    (?: "(?:"")? (?P<double>[^"\n]{0,998}[^"\n\\]) \\{0,3} "
      | '(?:'')? (?P<single>[^'\n]{1,999}) ' )
    | (?P<bare>[^\s,;&"'`\\})\]]{1,999}) )"""
_QUOTED_VALUE = rf"(?=[bru]?{_QUOTE}) {_VALUE}"
#: Between the words of a command, also where it is written as a list.
_SPACE = rf"(?: {_QUOTE} ,\s{{0,40}} | (?:[ \t]|\\\n){{1,40}} )"
_OPTIONS = r"(?: [^\n|;&] | \\\n ){0,300}?"
_WORD = r"""(?P<bare>[^\s"'`\\]{1,999})"""
_RANDOM = r"(?P<bare> (?=[\w+/-]{0,99}\d) [\w+/=-]{20,999} )"
#: After an `@`. A name with no port or path may be that of an e-mail address.
_SERVER = (
    r"(?: \d{1,3}(?:\.\d{1,3}){3} | localhost\b | tcp\( | [a-z][\w-]{1,62} :\d{4,5}\b"
    r"| [a-z][\w.-]{0,200}\.[a-z]{2,20} (?: :\d{2,5}\b | / ) )"
)

#: Commands, calls and phrases that take a secret, each after a text that it must contain.
_CONTEXTS = (
    (
        "login",
        rf"\b(?:wandb|swanlab|comet) {_SPACE} {_QUOTE}? login"
        rf"(?: {_SPACE} {_QUOTE}? (?:-[\w=:/.-]+ | https?://[\w:/.-]+) ){{0,6}} {_SPACE} {_QUOTE}?"
        rf"{_RANDOM}",
    ),
    ("login", rf"\blogin\b {_OPTIONS} [ \t]-p[ \t]+ {_VALUE}"),
    ("login", rf"\b(?:echo|printf) [ \t]+ {_VALUE} [ \t]* \| [^\n|]{{0,60}} \blogin\b"),
    ("login", rf"login\( \s* {_QUOTE} {_RANDOM}"),
    ("login", rf"\.login\( \s* (?:{_STRING}|[\w.]+) ,\s* {_QUOTED_VALUE}"),
    ("login", rf"\blogin [ \t]+ \S{{1,99}} (?:\s|\\n){{1,40}} password [ \t]+ {_WORD}"),
    (
        "curl",
        rf"\bcurl\b {_OPTIONS} [\s\"'] (?:-[a-z]{{0,4}}u|--(?:proxy-)?user) (?:{_SPACE}|=)?"
        rf"{_QUOTE}? [\w.@${{}}+-]{{0,99}} : {_WORD}",
    ),
    ("curl", rf"\bcurl\b {_OPTIONS} \s(?:-u|--user) [ \t]+ {_QUOTE}? {_RANDOM} :"),
    # A proxy or a database may be given with no scheme.
    ("@", rf"""(?: : (?<=\w:) (?P<bare>[^\s/:@,"'`\\]{{1,300}}) @ {_SERVER} )"""),
    ("sshpass", rf"\bsshpass [ \t]+ -p [ \t]* {_VALUE}"),
    ("mysql", rf"\bmysql\w* [ \t] {_OPTIONS} (?<=\s)-p {_VALUE}"),
    ("redis-cli", rf"\bredis-cli\b {_OPTIONS} [ \t]-a[ \t]+ {_VALUE}"),
    (
        "auth",
        rf"(?: (?<![a-z])auth (?:{_QUOTE})? [ ]?[=:][ ]? [(\[]"
        r"| (?:basic|digest|proxy|ntlm)_?auth\( )"
        rf"\s* (?:{_STRING}|[\w.]+) ,\s* {_QUOTED_VALUE} ,?\s* [)\]]",
    ),
    *(
        (
            f"{word}=",
            r"\b(?:host|server|port|user|id|uid|dbname|database) = [^\s;,\"']{1,200} [ ;]{1,2}"
            rf"{word} = (?P<bare>[^\s;\"'\\]{{1,999}})",
        )
        for word in ("password", "pwd")
    ),
    ("<pass", r"<password> (?P<bare>[^<\s]{1,999}) </"),
    ("wandb", rf"\bwandb(?:_api)? (?:{_QUOTE})? [ ]?[=:][ ]? {_QUOTE}? (?P<bare>[0-9a-f]{{40}})\b"),
    *(
        (f"{kind} {noun}", rf"\b{kind}[ ]{noun} (?:[ ]is)? [:= ]{{1,4}} {_RANDOM}")
        for kind in ("api", "access", "auth", "secret", "wandb")
        for noun in ("key", "token")
    ),
)

_KEYWORDS = ("token", "key", "secret", "pass", "pwd", "pw", "credential", "auth")
_SIGNS_OF_A_VALUE = ("--", "env ", "set ", "setx ", "authtoken ", "value:")
_BEFORE_A_VALUE = r"[\w.-]{0,40}(?:[\"'\\(,]|[ \t]{0,40}[=:?<])"
#: The end of a name, and what follows it. The look-ahead lets one value hold the next name.
_ASSIGNMENT = rf"""(?ix)
    (?:{"|".join(_KEYWORDS)}) [\w.-]{{0,40}} (?![\w.-])
    (?=
        (?: (?P<fallback>
                {_QUOTE} , [^()]{{0,200}}? \bdefault[ ]?=[ ]? (?=[bru]?{_QUOTE})
              | {_QUOTE} \) [ ]or[ ] (?={_QUOTE})
              | (?:{_QUOTE})? ,? \s+ (?:{_QUOTE})? value (?:{_QUOTE})? [:=] [ ]?
            )
          | (?P<assigned>
                : [ ]? (?:str|bytes|Optional\[str\]|str[ ]\|[ ]None) [ ]?=[ ]?
              | (?:{_QUOTE} \]?)? [ \t]{{0,40}} (?: [:?]= | :- | => | <- | [=:] ) [ \t]{{0,40}}
            )
            (?: (?:SecretStr)? \( \s* (?={_STRING} (?!,)) )?
          | (?P<paired> {_QUOTE} ,\s{{0,40}} (?={_STRING} \s* [,)\]]) | , (?=[^\s,}}]{{1,200}}}}) )
          | (?P<called> \( (?={_STRING} \)) )
          | (?P<spaced> [ ] )
        )
        (?: (?:basic|bearer|token) [ ] )?
        {_VALUE}
    )
"""
#: A variable is given a long random text; and what stands before a variable that is a secret.
_RANDOM_LITERAL = rf"(?x) = [ ]? {_QUOTE} {_RANDOM}"
_TAKES_A_SECRET = (
    r"(?i)(?:login\((?:key=|token=)?|(?:(?:api|access|auth)_?(?:key|token)|secret|password)"
    rf"(?:{_QUOTE}\])? ?= ?)(\w+)"
)
#: What gives a value to a name that only a space parts from it.
_SETTER = r"(?:%env|\b(?:ENV|setenv|setx|set|config|ngrok))(?: -\w+)? $"
#: Where a template says where a secret comes from, and where code does.
_TEMPLATE = r"\$[{(]|\$(?:[A-Z_\d]+|[a-z_]+)\b|[<{\[]|%[(s]|(?:\w+ )\$?\{"
_REFERENCE = r"[$<{\[(=%]|[\w.]+[(\[]|(?:self|args|cfg|config|os|settings)\.|str\b"
#: A data set in Kedro's catalog names its entry in another file: `credentials: dev_s3`.
_KEDRO_DATASET = r"(?m)^[# ]*type: [\w.]+Data[sS]et\s*$"
_NAME_OF_AN_ENTRY = r"[a-z]{1,11}\d?(?:_[a-z]{1,11}\d?){1,3}"
#: What documentation has in the place of a secret, as in `--key=value`.
_PLACEHOLDER = (
    r"(?i)(?:\w{2,4}[-_ ]|bearer )?(?:x{3,}|\.{3}|\*{3,}|your[-_ a-z]+)|[-_ a-z]+[-_ ]here"
    r"|(?:sha\d+|argon2|pbkdf2):.*"  # A password's hash.
    r"|[\w./~-]*\.(?:json|ya?ml|txt|pem|key)"  # The file that has it.
    r"|(?:\w+=)?value|dummy|empty|placeholder|(?:my[-_]?)?(?:password|secret|token|(?:api[-_]?)?key)"
)
#: What a file may have in its place: a test's value, one that is cut short, or a pattern for one.
_EXAMPLE = (
    r"(?:my|foo|test|fake|dummy|example)[a-z_-]{0,10}(?:key|secret|token|password)"
    r"|.*(?:\.{3}|…)|.*(?:\(\?[:i]|\\[wd][+*{]).*"
)
#: What a document has before a value that is meant to be seen: a name for any key, or a badge.
_DOCUMENTED = r"\bMY_KEY\W+$|/badge\.svg\?token=$"


def secret_spans(text: str, *, is_code: bool = False) -> Iterator[Span]:
    """Where the secrets in a text are. Spans may overlap. In code, only literals count."""
    if len(text) < MIN_SECRET_LENGTH:
        return
    outline = _outline(text)
    yield from _shaped_spans(text, outline)
    if "://" in outline:
        yield from _url_spans(text, is_code)
    lowered = outline.lower()
    for hint, pattern in _CONTEXTS:
        if hint in lowered:
            yield from _context_spans(text, pattern)
    # A log may say "tokens/s" on every line, and searches that begin with a literal are quick.
    present = [keyword for keyword in _KEYWORDS if keyword in lowered]
    if present and (
        any(sign in lowered for sign in _SIGNS_OF_A_VALUE)
        or any(re.search(word + _BEFORE_A_VALUE, lowered) for word in present)
    ):
        yield from _assigned_spans(text, is_code)
        if '"' in text or "'" in text:
            yield from _indirect_spans(text)


def _outline(text: str) -> str:
    """Each line once, without its digits. A log's is short, and has every hint that the log has.

    So no hint may have a digit, or reach over two lines.
    """
    content = text.encode("utf-8", "surrogatepass").translate(None, b"0123456789")
    first = content[: content.find(b"\n") + 1]
    is_uniform = first and content == first * (len(content) // len(first))  # As a loop prints it.
    lines = first if is_uniform else b"\n".join(set(content.split(b"\n")))
    return lines.decode("utf-8", "surrogatepass")


def holds_secret(text: str, file_name: str) -> bool:
    """Whether a file has a secret that is more than an example of one."""
    spans = secret_spans(text, is_code=file_name.endswith(_PROGRAM_SUFFIXES))
    is_document = file_name.endswith(_DOCUMENT_SUFFIXES)
    return any(not _is_example(text, span, is_document) for span in spans)


def _is_example(text: str, span: Span, is_document: bool) -> bool:
    start, end = span
    value, before = text[start:end], text[max(start - 200, 0) : start].rpartition("\n")[2]
    if re.fullmatch(_EXAMPLE, value):
        return True
    if not is_document:
        return before.lstrip().startswith("#") and is_a_word(value)
    is_variable = re.fullmatch(r"[a-z]+(?:_[a-z]+)+", value) and secrecy(value)
    return bool(is_variable or is_a_word(value) or re.search(_DOCUMENTED, before))


def _shaped_spans(text: str, outline: str) -> Iterator[Span]:
    for hint, pattern in _SHAPES:
        if hint in outline:
            for match in re.finditer(pattern, text):
                # Not the end of a word, as in "task-…". A colour code's last letter is no word.
                before = text[max(match.start() - 2, 0) : match.start()]
                if not re.search(r"(?<![\d\[\\])[A-Za-z]$", before) and not _is_placeholder(
                    match[0]
                ):
                    yield match.span()


def _url_spans(text: str, is_code: bool) -> Iterator[Span]:
    spans = [(match.end(1), match.end()) for match in re.finditer(_URL_SIGNATURE, text)]
    for match in re.finditer(_URL_USER, text) if "@" in text else ():
        if ":" in match[1] or not text.endswith(_SCHEMES_WITH_PLAIN_USERS, 0, match.start()):
            spans.append(match.span(1))
    for start, end in spans:
        value = text[start:end].rstrip(":").rpartition(":")[2]
        if not re.match(_TEMPLATE, value) and (not is_code or end - start >= MIN_SECRET_LENGTH):
            yield start, end


def _context_spans(text: str, pattern: str) -> Iterator[Span]:
    for match in re.finditer(pattern, text, re.IGNORECASE | re.VERBOSE):
        value = match[group := match.lastgroup or "bare"]
        if len(value) >= MIN_SECRET_LENGTH and not _is_placeholder(value):
            yield match.span(group)


def _assigned_spans(text: str, is_code: bool) -> Iterator[Span]:
    """Values in `password=x`, `env["API_KEY"] = "x"`, `--token x`, `get("API_KEY", "x")`."""
    for match in re.finditer(_ASSIGNMENT, text):
        start = match.start()
        while start > max(0, match.start() - 60) and re.match(r"[\w.-]", text[start - 1]):
            start -= 1
        before = text[max(start - 20, 0) : start]
        if before.endswith("\\") and text[start] in "nt":  # An escape is no part of a name.
            start += 1
        name, group = text[start : match.end()], match.lastgroup or "bare"
        value = match[group]
        if not is_secret(name, value) or repeats_name(name, value) or _is_placeholder(value):
            continue
        if group == "bare" and re.match(_REFERENCE, value):
            continue
        is_a_name = name == "credentials" and re.fullmatch(_NAME_OF_AN_ENTRY, value)
        if is_a_name and re.search(_KEDRO_DATASET, text):
            continue
        if _is_given(name, value, match, before) and (
            not is_code or _is_literal_in_code(name, value, match)
        ):
            yield match.span(group)


def _indirect_spans(text: str) -> Iterator[Span]:
    """The value in `mine = "x"`, if `login(key=mine)` or `api_key = mine` is in the text too."""
    secrets = set(re.findall(_TAKES_A_SECRET, text))
    for match in re.finditer(_RANDOM_LITERAL, text) if secrets else ():
        variable = re.search(r"(\w+) ?$", text[max(match.start() - 60, 0) : match.start()])
        if variable and variable[1] in secrets:
            yield match.span("bare")


def _is_given(name: str, value: str, match: re.Match[str], before: str) -> bool:
    """Whether what follows the name is its value, and the two together mean a secret."""
    is_option, is_certain = name.startswith("--"), secrecy(name) == "certain"
    if match["spaced"]:
        is_set = re.search(_SETTER, before) and (is_certain or looks_random(value))
        return bool(is_option or is_set) and not value.startswith("-")
    if match["called"]:  # `set_api_key("x")`, but not `get_secret("name")`.
        return is_certain and (looks_random(value) or bool(re.search(r"(?:^|\.)set", name)))
    if match["paired"]:  # Two neighbours in a list of names or words are no such pair.
        if is_option or (is_certain and looks_random(value)):
            return not re.search(r"^-|\s", value) and name.lstrip("-") != value.rstrip("s")
        is_call = re.search(r"""(?:env|get|default)\(\s*\\*["']$|env:$""", before) is not None
        return is_call and (name.isupper() or is_certain)
    separator = match["assigned"] or ""
    if is_option or looks_random(value) or (name.isupper() and separator == "="):
        return True
    if ":" in separator and re.search(r"\w $", before) and value.isalpha():
        return False  # "I forgot my password: please help"
    return is_certain and not re.fullmatch(r"[-.\d]{1,7}", value)


def _is_literal_in_code(name: str, value: str, match: re.Match[str]) -> bool:
    """Code speaks of secrets, as in `self.password = password`, far more than it holds one."""
    if len(value) < MIN_SECRET_LENGTH:
        return False
    if match["bare"]:  # Only within a comment, or a command in a string, is it a value.
        is_option = name.startswith("--") and ":" not in (match["assigned"] or "")
        is_command = is_option or (name.isupper() and match["assigned"] == "=")
        return is_command or looks_random(value)
    is_phrase = re.search(r"(?i)pass(?:word|phrase)$", name) and not re.search(r"[:.?{]", value)
    return bool(is_phrase) or " " not in value or looks_random(value)


def _is_placeholder(value: str) -> bool:
    """Whether it is a placeholder, or the name of the variable that has the secret."""
    if re.match(_TEMPLATE, value) or re.fullmatch(_PLACEHOLDER, value):
        return True
    if value.isalpha() and len(set(value)) <= 4 < len(value) / 2:  # "asdfasdfasdf"
        return True
    return bool(re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value) and secrecy(value))
