"""Prompts are Jinja files that lie beside the code that uses them."""

from functools import cache

import jinja2


@cache
def template(package: str, name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name)


def render(package: str, name: str, macro: str, *arguments: object) -> str:
    """The text of one macro of a prompt file."""
    return str(getattr(template(package, name).module, macro)(*arguments)).strip()
