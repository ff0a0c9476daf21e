"""Which names, of variables, options, config keys and files, announce a secret.

In machine learning `token` and `key` are everyday words (`eos_token`, `label_key`), and hiding
such a setting would hide a cause. So with those words the value has a say too.
"""

import functools
import posixpath
import re
from typing import Literal

from ..model.setup import REDACTED

#: `certain` names mean nothing but a secret. The value of a `likely` one is a secret unless it is
#: plainly something else, and that of a `possible` one only if it looks random.
Secrecy = Literal["certain", "likely", "possible"]


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_CERTAIN_ENDINGS = tuple(
    _set("password passwd passphrase secret apikey secretkey accesskey privatekey authtoken")
    | _set("accesstoken apitoken credential credentials authorization sshpass secrets")
)
_CREDENTIAL_KINDS = _set(
    "api access auth secret private session refresh bearer oauth client license account ssh "
    "signing encryption hf hub huggingface wandb github gh gitlab slack bot neptune comet ci job "
    "openai anthropic aws azure kaggle deploy master"
)
_HARMLESS = _set(
    "pad bos eos sos eot eod unk sep cls mask start end stop special per next first last max min "
    "new num n class image video audio blank padding prefix suffix placeholder instance trigger "
    "initializer target sort text label input output data metric cache checkpoint rng prng public "
    "dataset model primary task response prompt reward recv"
)
#: A bare `--key` with one of these picks a field of the data. Any other word may be a password.
_FIELDS = _set(
    "image images img text label labels input inputs output target targets data audio video mask "
    "caption sentence content prompt response features id name length loss accuracy score train "
    "val test x y"
)
_LIKELY_HEADS = _set("token key auth pat cookie dsn webhook hftoken pass pw")
_PASSWORD_OWNERS = _set("db database mysql pg postgres redis smtp mail user admin proxy ftp ssh")
#: A name that ends so says where a secret is, or how it is used, and is not one itself.
_POINTERS = _set("file path dir folder")
_ABOUT = _POINTERS | _set("name type sock length len size bits dim weight rate enabled env var")

_CREDENTIAL_FILES = _set(
    ".netrc _netrc .pgpass .pypirc .npmrc .git-credentials .htpasswd .s3cfg .boto .envrc "
    ".databrickscfg .comet.config .vault-token clearml.conf kaggle.json rclone.conf stored_tokens "
    "id_rsa id_dsa id_ecdsa id_ed25519 application_default_credentials.json"
)
_CREDENTIAL_SUFFIXES = (".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".ppk", ".env")
_CREDENTIAL_FOLDERS = _set(".ssh .aws .gnupg .kube .azure .docker .kaggle")
_SETTINGS_SUFFIXES = ("", ".txt", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf")
_TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist")
#: How OmegaConf refers to a value that is elsewhere. One with a default may hold a secret.
_INTERPOLATION = r"\$\{(?:(?:oc\.)?env:)?[\w.\[\]]+\}"
_NO_VALUES = ("", "true", "false", "none", "null", "???", REDACTED)
_HINT = re.compile("token|key|secret|pass|pw|cred|auth|pat$|cookie|dsn|webhook|connection|headers")


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower())


@functools.lru_cache(maxsize=4096)
def secrecy(name: str) -> Secrecy | None:
    if not _HINT.search(name.lower()):
        return None
    words = _words(name)
    return None if not words or words[-1] in _ABOUT else _secrecy(words)


def _secrecy(words: list[str]) -> Secrecy | None:
    found: Secrecy | None = None
    for before, word in zip(["", *words], words, strict=False):
        is_ambiguous = word in ("token", "tokens", "key", "keys")
        if (
            word.endswith(_CERTAIN_ENDINGS)
            or (is_ambiguous and before in _CREDENTIAL_KINDS)
            or (word in ("pass", "pwd", "pw") and before in _PASSWORD_OWNERS)
        ):
            return "possible" if words[-1] == "url" else "certain"
        if (is_ambiguous and before not in _HARMLESS) or word in ("auth", "webhook", "headers"):
            found = "possible"
    if words[-1:] in (["pwd"], []) or words[-2:] == ["old", "pwd"]:
        return None
    is_head = words[-1] in _LIKELY_HEADS or words[-2:] == ["connection", "string"]
    is_head |= words[0] == "otel" and words[-1] == "headers"  # They are its way to pass a key.
    return "likely" if is_head and (found or words[-1] not in ("token", "key")) else found


def is_secret(name: str, value: str) -> bool:
    """Whether a setting of this name must not be stored with this value."""
    if (level := secrecy(name)) is None:
        return False
    value = re.sub(_INTERPOLATION, "", value) if "${" in value else value
    if value.lower() in _NO_VALUES:
        return False
    if re.fullmatch(r"-?\d+(\.\d+|(\.\d+)?e[-+]\d+)", value):
        return False
    if level == "certain" or looks_random(value):
        return True
    if level == "possible" or re.fullmatch(r"[-+.\d]{1,7}|<.*>|\[.*\]", value):
        return False
    words = _words(name)
    if words == ["key"] and value in _FIELDS:
        return False
    if name.isupper() or len(words) == 1:
        return True
    # What is left is the likes of `--x_key features` and `--sink_token attn`.
    longest = 40 if words[-1] == "key" else 7
    return not re.fullmatch(rf"[A-Za-z_./ ]{{1,{longest}}}\d{{0,3}}|[\w/-]+\.[a-z]{{2,7}}", value)


def looks_random(value: str) -> bool:
    return re.search(r"(?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z\d]{12}", value[:4096]) is not None


def is_a_word(value: str) -> bool:
    """Whether a value is a plain word, such as "postgres", that other text may need to keep."""
    return re.fullmatch(r"[a-z]{1,9}", value) is not None


def repeats_name(name: str, value: str) -> bool:
    """Whether the value only spells a name, as in `ACCESS_TOKEN_HEADER = "X-Access-Token"`."""
    if not re.fullmatch(r"[A-Za-z_-]+", value):
        return False
    own = set(_words(value))
    shared = own.intersection(_words(name))
    return shared == own or len(shared) > 1


def points_to_secret(name: str) -> bool:
    """Whether a setting such as `--token-file` gives the path of a credential."""
    words = _words(name) if _HINT.search(name.lower()) else []
    return bool(words) and words[-1] in _POINTERS and _gives_a_credential(words[:-1])


def _gives_a_credential(words: list[str]) -> bool:
    """A `train_token_file` is data, so of the ambiguous words only the bare ones count."""
    return words in (["token"], ["key"], ["secrets"]) or _secrecy(words[-2:]) == "certain"


def is_credential_file(path: str) -> bool:
    """Whether a file's name, or its folder's, says that it exists to hold credentials."""
    *folders, name = path.lower().split("/")
    if name.endswith(_TEMPLATE_SUFFIXES):
        return False
    if name in _CREDENTIAL_FILES or name.endswith(_CREDENTIAL_SUFFIXES) or name[:5] == ".env.":
        return True
    if not _CREDENTIAL_FOLDERS.isdisjoint(folders):
        return True
    if not _HINT.search(name):
        return False
    stem, suffix = posixpath.splitext(name)
    words = _words(stem)
    return suffix in _SETTINGS_SUFFIXES and (words == ["auth"] or _gives_a_credential(words))
