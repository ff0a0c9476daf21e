"""The files that a shell script reads or tests for, as far as its text tells.

The preloaded library sees reads too, but only afterwards, and it cannot be loaded everywhere.
"""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from ...model.named_tuple import NamedTuple
from ...model.paths import SHELL_SUFFIXES, absolute

SHELLS = ("sh", "bash", "zsh", "dash")

_SUBSTITUTION = r"\$\((?:[^()\n]|\([^()\n]*\))*\)"
_WORD = rf"""(?:{_SUBSTITUTION}|"(?:{_SUBSTITUTION}|[^"\n])*"|'[^'\n]*'|[^\s;&|<>()`"'])+"""
_READERS = "source|\\.|cat|sh|bash|zsh"
_FILTERS = "head|tail|jq|yq|e?grep|awk|sed|cut|sort|wc|xargs"
#: Filters whose first operand is a pattern or program, and options whose values are no files.
_FILTERS_WITH_SCRIPT = "jq|yq|e?grep|awk|sed"
_OPTIONS_WITH_VALUES = {
    "head": "-[nc]",
    "tail": "-[nc]",
    "cut": "-[dfc]",
    "sort": "-[kt]",
    "awk": "-[vF]",
}
_FILE_PROGRAMS = (
    "cp|mv|ln|rsync|tar|unzip|gunzip|zcat|ls|find|stat|du|diff|cmp|paste|(md5|sha\\d+)sum"
)
#: They read none, or are recorded themselves.
_IGNORED_PROGRAMS = (
    r"python[\d.]*|torchrun|accelerate|deepspeed|uv|pip[\d.]*|conda|git|samerun|srun|mpirun|echo|"
    r"printf|for|read|case|set|unset|trap|exit|return|mkdir|rm|touch|tee|chmod|dirname|basename|"
    r"realpath|readlink|pushd|df|sleep|wait|kill"
)
_KEYWORDS = "then|do|else|if|elif|while|until|time|exec|export|local|readonly"
#: After these, `$1` need not be the script's first argument.
_MOVES_ARGUMENTS = r"\bshift\b|\bset +--|\bfunction +\w|\w *\(\) *[{(\n]"
_STATEMENT = rf"""(?mx)
    (?: ^ | [;&|(`{{!] | \b(?:{_KEYWORDS})\b | \b\w+=[^\s;&|()`"']*[ ] ) [ \t]*
    (?= (?P<name>\w+) = (?P<value>{_WORD})?
      | (?P<program>[\w./$-]+|\[\[?) (?![^\s;&|)]) [ \t]* (?P<operands>(?:{_WORD}[ \t]*)*) )
  | (?<![<\w]) < [ \t]* (?P<redirected>{_WORD})
"""
_WRITTEN = rf"(?:>|\btee(?:[ \t]+-a)?)[ \t]*({_WORD})"
_OWN_FOLDER = r"""\$\( *(?:cd +"?\$\( *)?dirname +(?:-- +)?"?\$\{?(0|BASH_SOURCE)[][0}]*"? *\)"""
_VARIABLE = r"\$(\d|\w+)|\$\{(\w+)(?::?-([^}]*))?\}"
#: They choose an environment, whose packages are recorded themselves.
_ACTIVATION = r"(activate|conda\.sh|mamba\.sh|\.bashrc|\.bash_profile|\.profile)\W*$"

#: What is only `named` may be a folder, or be no path at all.
Use = Literal["sourced", "read", "named", "tested"]


class ShellRead(NamedTuple):
    spelled: str
    #: It may be a pattern. None if it depends on what only a shell could work out.
    path: str | None
    use: Use
    #: As the script has them at that point.
    variables: Mapping[str, str]


def inline_script(command: tuple[str, ...]) -> str | None:
    """The text in `bash -c TEXT`."""
    if command and os.path.basename(command[0]) in SHELLS:
        for option, text in itertools.pairwise(command[1:]):
            if re.fullmatch(r"-[a-z]*c", option):
                return text
    return None


def with_arguments(variables: Mapping[str, str], arguments: Sequence[str]) -> dict[str, str]:
    """The variables of a script that is given these as `$1` and so on."""
    named = {name: value for name, value in variables.items() if not re.fullmatch("[1-9]", name)}
    return {**named, **{str(place): word for place, word in enumerate(arguments[:9], 1)}}


def find_reads(script: str, cwd: str, inherited: Mapping[str, str]) -> Iterator[ShellRead]:
    """The paths that a shell script reads or names, except those that it also writes."""
    script = re.sub(r"(?m)(^|[ \t])#.*$", "", script.replace("\\\n", " "))
    variables, written = {**inherited, "PWD": cwd}, set(re.findall(_WRITTEN, script))
    if moves_arguments := re.search(_MOVES_ARGUMENTS, script):
        variables = with_arguments(variables, [f"${place}" for place in range(1, 10)])
    for found in re.finditer(_STATEMENT, script):
        if name := found["name"]:
            variables[name] = _expand(found["value"] or "", variables)
            continue
        program = os.path.basename(found["program"] or "cat")
        operands = re.findall(_WORD, found["operands"] or found["redirected"] or "")
        if program.endswith(SHELL_SUFFIXES):
            program, operands = "sh", [found["program"], *operands]
        if program == "cd":
            path = _expand(operands[-1] if operands else "~/", variables)
            variables["PWD"] = absolute(path, variables["PWD"]) if _is_known(path) else cwd
            continue
        if program in ("for", "read"):
            names = operands[:1] if program == "for" else operands
            variables.update({name: f"${name}" for name in names})
        elif program in ("mkdir", "touch", "cp", "mv", "rsync"):
            written.update(operands if program in ("mkdir", "touch") else operands[-1:])
        for place, use, is_a_path in _path_operands(program, operands):
            word = operands[place]
            is_in_the_command = re.fullmatch(r'"?\$\{?@\}?"?', word) and not moves_arguments
            if word in written or is_in_the_command or re.search(_ACTIVATION, word):
                continue
            rest = [_expand(one, variables) for one in operands[place + 1 :]]
            given = with_arguments(variables, rest) if rest or program in SHELLS else variables
            if _is_known(path := _expand(word, variables)):
                yield ShellRead(word, absolute(path, variables["PWD"]), use, given)
            elif is_a_path and not re.fullmatch(r"'[^']*'", word):
                yield ShellRead(word, None, use, given)


def _path_operands(program: str, operands: list[str]) -> Iterator[tuple[int, Use, bool]]:
    """The place of each operand that may be a path, and whether it surely is one."""
    if re.fullmatch(_KEYWORDS, program):
        return
    places = [place for place, word in enumerate(operands) if word[0] != "-"]
    for place in places:
        before, is_first = operands[place - 1] if place else "", place == places[0]
        bare = re.sub(
            rf"""{_SUBSTITUTION}|"[^"]*"|'[^']*'|\$\{{[^}}]*\}}|\$.""", "", operands[place]
        )
        if program == "cat" or (is_first and re.fullmatch(_READERS, program)):
            yield place, "sourced" if program in ("source", ".") else "read", True
        elif re.fullmatch(_FILTERS, program):
            is_its_script = (
                is_first and re.fullmatch(_FILTERS_WITH_SCRIPT, program) and before != "-f"
            )
            is_a_value = re.fullmatch(_OPTIONS_WITH_VALUES.get(program, "-e"), before)
            if not is_its_script or not re.search(r"[*?']", operands[place]):
                yield place, "read", not (is_its_script or is_a_value or program == "xargs")
        elif program in ("[", "[[", "test"):
            if re.fullmatch("-[defrsxL]", before):
                yield place, "tested", True
        elif re.fullmatch(_FILE_PROGRAMS, program):
            yield place, "named", True
        elif "*" in bare:
            if operands[place] != "*" or program == "for":  # Or it may be a product.
                yield place, "named", True
        elif not re.fullmatch(_IGNORED_PROGRAMS, program):
            yield place, "named", False


def _is_known(path: str) -> bool:
    return not re.search(r"[$`]", path)


def _expand(word: str, variables: Mapping[str, str]) -> str:
    """Expand a word's variables. One whose value is not known keeps its `$`."""

    def own_folder(found: re.Match[str]) -> str:
        return os.path.dirname(variables[found[1]]) if found[1] in variables else found[0]

    def value(found: re.Match[str]) -> str:
        return variables.get(found[1] or found[2]) or found[3] or found[0]

    word = re.sub(rf"""{_OWN_FOLDER}(?:"? *(?:&&|;) *pwd *\))?""", own_folder, word)
    word = re.sub(_VARIABLE, value, re.sub(r"^~(?=/)", "$HOME", word.replace("$(pwd)", "$PWD")))
    return re.sub(r"""["']""", "", word)
