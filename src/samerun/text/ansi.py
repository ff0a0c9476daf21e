"""Text that was meant for a terminal."""

import re


def drop_redraws(lines: bytes) -> bytes:
    """Keep only the final state of each line that was redrawn with carriage returns."""
    if b"\r" not in lines:
        return lines
    return b"\n".join(line.rstrip(b"\r").rpartition(b"\r")[2] for line in lines.split(b"\n"))


def without_escapes(text: str) -> str:
    """Text without its colours, cursor moves and window titles."""
    return re.sub(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?)", "", text)


def printable(text: str) -> str:
    """Users' text made harmless to print: what would act on a terminal is spelled out instead."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def strip_control_codes(output: str, *, colours: bool) -> str:
    """A program's output with nothing left that acts on a terminal, but perhaps its colours."""
    parts = re.split(r"(\x1b\[[0-9;]*m)", output) if colours else [output]
    parts[::2] = (
        re.sub(r"[\0-\b\v-\x1f\x7f-\x9f]", "", without_escapes(part)) for part in parts[::2]
    )
    if len(parts) > 1:
        parts.append("\x1b[0m")
    return "".join(parts)
