"""The shell of every HTML report: one file, with its styles and its script inside."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cacheproof.reports.layout.escape import visible
from cacheproof.reports.result import summary


def render_page(template: str, **context: object) -> str:
    """Fill a template that extends `base.html`. Every string comes out as text, never as markup."""
    script = (files("cacheproof.reports") / "templates/page.js").read_text("utf-8")
    environment = Environment(
        loader=PackageLoader("cacheproof.reports"),
        autoescape=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["thousands"] = "{:,}".format
    environment.globals |= {
        "summary": summary,
        "script": Markup(script),
        "script_hash": Markup(b64encode(sha256(script.encode()).digest()).decode()),
    }
    return environment.get_template(template).render(context)
