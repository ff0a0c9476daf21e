"""Which names, of variables, options, config keys and files, announce a secret.

In machine learning `token` and `key` are everyday words, so they count only as the head of a
name, and not after a word that is known to make them harmless.
"""

import functools
import posixpath
import re
from typing import Literal

#: `certain` names mean nothing but a secret. `likely` ones might, and are treated so as the name
#: of a setting; in free text their value must also look the part.
Secrecy = Literal["certain", "likely"]


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_CERTAIN_ENDINGS = tuple(
    _set("password passwd passphrase secret apikey secretkey accesskey privatekey authtoken")
    | _set("accesstoken apitoken credential credentials authorization")
)
_CREDENTIAL_KINDS = _set(
    "api access auth secret private session refresh bearer oauth client license account ssh "
    "signing encryption hf hub huggingface wandb github gh gitlab slack bot neptune comet ci job"
)
_HARMLESS_TOKENS = _set(
    "pad bos eos eot eod unk sep cls mask start end stop special per next first last max min new "
    "num n class image video audio blank padding prefix suffix placeholder instance trigger top "
    "register dist modifier initializer target think begin"
)
_HARMLESS_KEYS = _set(
    "sort text label input output image img data metric monitor stage cond target content prompt "
    "response answer question column col state model loss obs reward action feature id index group "
    "batch cache primary partition json dict checkpoint ckpt param per query chat message messages "
    "sample split name rng prng random d dim num n val train eval score weight layer mask audio"
)
_PASSWORD_OWNERS = _set("db database mysql pg postgres redis smtp mail user admin proxy ftp ssh")
#: A name that ends so says where a secret is, or how it is used, and is not one itself.
_POINTERS = _set("file path dir folder")
_ABOUT = _POINTERS | _set("name type sock url length len size enabled env var")

_CREDENTIAL_FILES = _set(
    ".netrc _netrc .pgpass .pypirc .npmrc .git-credentials .htpasswd .s3cfg .boto .envrc "
    ".databrickscfg .comet.config .vault-token clearml.conf kaggle.json rclone.conf stored_tokens "
    "id_rsa id_dsa id_ecdsa id_ed25519 application_default_credentials.json"
)
_CREDENTIAL_SUFFIXES = (".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".ppk", ".env")
_CREDENTIAL_FOLDERS = _set(".ssh .aws .gnupg .kube .azure .docker .kaggle")
_SETTINGS_SUFFIXES = ("", ".txt", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf")
_TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist")
_HINT = re.compile("token|key|secret|pass|pwd|cred|auth|pat$|cookie|dsn|webhook|connection")


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower())


@functools.lru_cache(maxsize=4096)
def secrecy(name: str) -> Secrecy | None:
    if not _HINT.search(name.lower()):
        return None
    words = _words(name)
    return None if not words or words[-1] in _ABOUT else _secrecy(words)


def _secrecy(words: list[str]) -> Secrecy | None:
    for before, word in zip(["", *words], words, strict=False):
        if word in ("token", "key") and before in _CREDENTIAL_KINDS:
            return "certain"
        if word.endswith(_CERTAIN_ENDINGS):
            return "certain"
    before, last = ["", "", *words][-2:]
    if last in ("pass", "pwd") and before in _PASSWORD_OWNERS:
        return "certain"
    if (
        (last == "token" and before not in _HARMLESS_TOKENS)
        or (last == "key" and before not in _HARMLESS_KEYS)
        or last in ("secrets", "auth", "pat", "cookie", "dsn", "webhook", "hftoken")
        or (before, last) == ("connection", "string")
    ):
        return "likely"
    return None


def points_to_secret(name: str) -> bool:
    """Whether a setting such as `--token-file` gives the path of a credential."""
    words = _words(name) if _HINT.search(name.lower()) else []
    return bool(words) and words[-1] in _POINTERS and _secrecy(words[:-1]) is not None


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
    return suffix in _SETTINGS_SUFFIXES and (
        words in (["token"], ["secrets"])
        or (_secrecy(words) == "certain" and _secrecy(words[-2:]) == "certain")
    )
