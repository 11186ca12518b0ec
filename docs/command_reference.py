"""A Sphinx extension that puts every command and option, from the code, in place of `<!-- commands -->`."""

import re
from collections import Counter, defaultdict

import typer

from roadcast.cli.main import app

_SHARED_BY = 3  # An option of so many commands is described once.
_HEADER = "| Option | Meaning |\n|---|---|"


def commands(group, prefix="roadcast"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def as_markdown(text):
    """Help texts quote code as Markdown does, but their stars and brackets are meant literally."""
    return re.sub(r"([*<|\[])", r"\\\1", " ".join(text.split()))


def label(parameter):
    if parameter.param_type_name == "argument":
        return parameter.name.upper() + "..." * (parameter.nargs != 1)
    return ", ".join(parameter.opts + parameter.secondary_opts)


def row(parameter):
    default = f" The default is `{parameter.default}`." if parameter.default and parameter.show_default else ""
    return f"| `{label(parameter)}` | {as_markdown(parameter.help or '')}{default} |"


def reference():
    found = dict(commands(typer.main.get_command(app)))
    uses = Counter(row(parameter) for command in found.values() for parameter in command.params)
    shared, parts = defaultdict(dict), []
    for name, command in found.items():
        arguments = [label(each) for each in command.params if each.param_type_name == "argument"]
        own, others = [], []
        for parameter in command.params:
            if parameter.rich_help_panel and uses[row(parameter)] >= _SHARED_BY:
                shared[parameter.rich_help_panel][row(parameter)] = None
                others.append(f"`{parameter.opts[0]}`")
            else:
                own.append(row(parameter))
        parts += [f"## {name}", as_markdown(command.help), f"```text\n{' '.join([name, *arguments])}\n```"]
        parts += ["\n".join([_HEADER, *own])] * bool(own)
        parts += [f"It also takes these [shared options](#shared-options): {', '.join(others)}."] * bool(others)
    parts.append("## Shared options")
    for title, rows in shared.items():
        parts += [f"### {title}", "\n".join([_HEADER, *rows])]
    return "\n\n".join(parts)


def _insert(sphinx, page, source):
    if "<!-- commands -->" in source[0]:
        source[0] = source[0].replace("<!-- commands -->", reference())


def setup(sphinx):
    sphinx.connect("source-read", _insert)
