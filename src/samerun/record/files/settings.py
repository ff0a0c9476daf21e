"""Which files of settings outside the sources may be saved."""

import os
import re

from ...model.library_files import MAX_SETTINGS_BYTES
from ...model.paths import SETTINGS_SUFFIXES
from ...redaction.redactor import Redactor
from ...redaction.secret_names import is_secret
from ...store.files import read_whole
from .path_kinds import PathKind

#: A name and the start of its value, in JSON, YAML, TOML, INI or a shell's syntax.
_SETTING = re.compile(r"""(?<![\w.-])([\w.-]+)["']?[ \t]*[:=]\s*["']?(?=([^\s"',}]*))""")


def is_plain_settings(path: str, kind: PathKind, redactor: Redactor) -> bool:
    """Whether a file is small, and free of credentials.

    Programs keep their logins among their settings, so a mere name such as `password` is enough.
    """
    if kind == "source" or not path.endswith(SETTINGS_SUFFIXES):
        return False
    if any(map(redactor.is_credential_file, (path, os.path.realpath(path)))):
        return False
    try:
        if os.path.getsize(path) > MAX_SETTINGS_BYTES:
            return False
        content = read_whole(path)
    except OSError:
        return False
    settings = _SETTING.findall(content.decode("utf-8", "replace"))
    has_secret_name = any(is_secret(name, value) for name, value in settings)
    return not has_secret_name and redactor.content(content) == content
