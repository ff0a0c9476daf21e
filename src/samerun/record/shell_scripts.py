"""The files that a shell script reads, as far as its text tells. No hook sees into a shell."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..model.paths import absolute

SHELLS = ("sh", "bash", "zsh", "dash")

_SUBSTITUTION = r"\$\((?:[^()\n]|\([^()\n]*\))*\)"
_WORD = rf"""(?:{_SUBSTITUTION}|"(?:{_SUBSTITUTION}|[^"\n])*"|'[^'\n]*'|[^\s;&|<>()`"'])+"""
#: All the operands of the first are files. Of the second, only those that exist as files are.
_READERS = "source|\\.|cat|sh|bash|zsh"
_FILTERS = "head|tail|jq|yq|e?grep|awk|sed|cut|sort|wc|xargs"
_STATEMENT = rf"""(?mx)
    (?: ^ | [;&|(`{{] | \b(?:then|do|else|if|export|local|readonly)\b ) [ \t]*
    (?= (?P<name>\w+) = (?P<value>{_WORD})?
      | (?P<program>{_READERS}|{_FILTERS}|cd) [ \t]+ (?P<operands>(?:{_WORD}[ \t]*)+) )
  | (?<![<\w]) < [ \t]* (?P<redirected>{_WORD})
"""
_WRITTEN = rf"(?:>|\btee(?:[ \t]+-a)?)[ \t]*({_WORD})"
_OWN_FOLDER = r"""\$\( *(?:cd +"?\$\( *)?dirname +(?:-- +)?"?\$\{?(0|BASH_SOURCE)[][0}]*"? *\)"""
_VARIABLE = r"\$(\w+)|\$\{(\w+)(?::?-([^}]*))?\}"
#: They choose an environment, whose packages are recorded themselves.
_ACTIVATION = r"(activate|conda\.sh|mamba\.sh|\.bashrc|\.bash_profile|\.profile)\W*$"


class Read(NamedTuple):
    spelled: str
    #: None if it depends on what only a shell could work out.
    path: str | None
    is_sourced: bool
    #: As the script has them at that point.
    variables: Mapping[str, str]


def inline_script(command: tuple[str, ...]) -> str | None:
    """The text in `bash -c TEXT`."""
    if command and os.path.basename(command[0]) in SHELLS:
        for option, text in itertools.pairwise(command[1:]):
            if re.fullmatch(r"-[a-z]*c", option):
                return text
    return None


def reads_of(script: str, cwd: str, inherited: Mapping[str, str]) -> Iterator[Read]:
    """What it also writes is left out. A positional argument is named by the command already."""
    script = re.sub(r"(?m)(^|[ \t])#.*$", "", script.replace("\\\n", " "))
    variables, written = {**inherited, "PWD": cwd}, set(re.findall(_WRITTEN, script))
    for found in re.finditer(_STATEMENT, script):
        if name := found["name"]:
            variables[name] = _expanded(found["value"] or "", variables)
            continue
        program = found["program"] or "cat"
        operands = re.findall(_WORD, found["operands"] or found["redirected"])
        words = [word for word in operands if word[0] != "-"]
        for word in words if program == "cat" or re.fullmatch(_FILTERS, program) else words[:1]:
            path = _expanded(word, variables)
            is_known = not re.search(r"[$`*]", path)
            if program == "cd":
                variables["PWD"] = absolute(path, variables["PWD"]) if is_known else cwd
            elif word in written or re.search(_ACTIVATION, word) or re.search(r"\$\{?[1-9@]", path):
                continue
            elif is_known or re.fullmatch(_READERS, program):
                place = absolute(path, variables["PWD"]) if is_known else None
                yield Read(word, place, program in ("source", "."), variables)


def _expanded(word: str, variables: Mapping[str, str]) -> str:
    """What cannot be worked out keeps its `$`."""

    def own_folder(found: re.Match[str]) -> str:
        return os.path.dirname(variables[found[1]]) if found[1] in variables else found[0]

    def value(found: re.Match[str]) -> str:
        return variables.get(found[1] or found[2]) or found[3] or found[0]

    word = re.sub(rf"""{_OWN_FOLDER}(?:"? *(?:&&|;) *pwd *\))?""", own_folder, word)
    word = re.sub(_VARIABLE, value, re.sub(r"^~(?=/)", "$HOME", word.replace("$(pwd)", "$PWD")))
    return re.sub(r"""["']""", "", word)
