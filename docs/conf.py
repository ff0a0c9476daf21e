"""Sphinx's settings for the manual.

The pages are plain Markdown, so that they read well in a repository browser. What only the site
has, its navigation and each command's `--help`, is added to them here as they are read.
"""

import re

import click
from pygments.lexer import RegexLexer, bygroups
from pygments.token import Generic

from samerun import __version__
from samerun.cli.group import samerun

project = "samerun"
release = __version__
extensions = ["myst_parser"]
myst_heading_anchors = 3
highlight_language = "text"
smartquotes = False  # They would turn the two hyphens of an option into a dash.

html_theme = "furo"
html_title = f"samerun {release}"
html_show_copyright = False
html_copy_source = False


class ConsoleLexer(RegexLexer):
    """Sets what is typed in bold. Pygments' own would take a `#` in a patch for a prompt."""

    tokens = {
        "root": [
            (r"(\$ )(.*\n)", bygroups(Generic.Prompt, Generic.Strong)),
            (r".*\n", Generic.Output),
        ]
    }


def navigation(index: str) -> str:
    """A group in the sidebar for each heading of the index page that has a list of links."""
    groups = []
    for section in index.split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        pages = "\n".join(re.findall(r"(?m)^- \[.*\]\((.*)\.md\)", section))
        groups.append(f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n")
    return "".join(groups)


def with_help(page: str) -> str:
    """Puts each command's `--help`, folded, under that command's heading."""
    group = click.Context(
        samerun, info_name="samerun", terminal_width=80, **samerun.context_settings
    )
    for name in samerun.list_commands(group):
        command = samerun.get_command(group, name)
        text = command.get_help(click.Context(command, group, info_name=name))
        heading = f"\n## samerun {name}\n"
        if heading not in page:
            raise LookupError(f"docs/reference/commands.md needs the heading {heading.strip()!r}")
        summary = f"<summary><code>samerun {name} --help</code></summary>"
        folded = f"\n<details>{summary}\n\n```text\n{text}\n```\n\n</details>\n"
        page = page.replace(heading, heading + folded)
    return page


def complete_page(_app, name: str, source: list[str]) -> None:
    if name == "index":
        source[0] += navigation(source[0])
    elif name == "reference/commands":
        source[0] = with_help(source[0])


def setup(app) -> None:
    app.add_lexer("console", ConsoleLexer)
    app.connect("source-read", complete_page)
