"""Reads a saved `samerun env --json`, in whatever form it was passed on."""

import json
import re

from ...config.toml import decode_text
from ...model.codec import decode, loads
from ...model.env_report import EnvReport
from ...model.errors import FormatError, NewerFormatError, SamerunError

MAX_REPORT_BYTES = 32 * 1024 * 1024


def read_report(path: str) -> EnvReport:
    with open(path, "rb") as file:
        content = file.read(MAX_REPORT_BYTES + 1)
    try:
        if len(content) > MAX_REPORT_BYTES:
            raise FormatError(f"it is larger than {MAX_REPORT_BYTES >> 20} MiB")
        data = loads(_json_in(decode_text(content, path)))
        if "command" in data:
            raise FormatError("it is a run, from `samerun show --json`")
        return decode(EnvReport, data)
    except FormatError as error:
        raise SamerunError(f"{path} is not a report from `samerun env --json`: {error}") from None
    except NewerFormatError as error:
        raise NewerFormatError(f"{path} was {error}") from None


def _json_in(text: str) -> str:
    """The report within a message: after a prompt, in a Markdown fence, or quoted in a reply."""
    text = re.sub(r"(?m)^[\s>]+", "", text)  # No JSON string spans lines, so none is changed.
    start = re.search(rf'\{{\s*"(?:{"|".join(("format", *EnvReport._fields))})"\s*:', text)
    if start is None:
        is_markdown = "### Environment" in text
        raise FormatError("it is the Markdown form" if is_markdown else "it holds no such JSON")
    try:
        end = json.JSONDecoder().raw_decode(text, start.start())[1]
    except (ValueError, RecursionError) as error:
        raise FormatError(f"it is cut short or altered ({error})") from None
    return text[start.start() : end]
