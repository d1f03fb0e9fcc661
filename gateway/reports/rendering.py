"""Fills the Jinja2 templates in templates/. Every value is escaped, so users' text stays text."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, /, **values: object) -> str:
    return _environment().get_template(template).render(values)


def render_macro(template: str, macro: str, *values: object) -> str:
    return str(getattr(_environment().get_template(template).module, macro)(*values))


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # only commands that write a page pay for it

    environment = Environment(
        loader=PackageLoader("gateway.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # compact, and in the order given
    return environment
