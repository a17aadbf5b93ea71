"""The shell of every HTML report: one file, with its styles and its script inside."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cacheproof.reports.layout import figures
from cacheproof.reports.layout.escape import visible


def render_page(template: str, script: str | None = None, **context: object) -> str:
    """Fill a template that extends `base.html`. Every string comes out as text, never as markup.

    `script` names a file of the templates' folder that runs after `page.js`.
    """
    folder = files("cacheproof.reports") / "templates"
    code = "\n".join((folder / name).read_text("utf-8") for name in ("page.js", script) if name)
    environment = Environment(
        loader=PackageLoader("cacheproof.reports"),
        autoescape=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"thousands": "{:,}".format, "dollars": figures.dollars}
    environment.globals |= {
        "figures": figures,
        "script": Markup(code),
        "script_hash": Markup(b64encode(sha256(code.encode()).digest()).decode()),
    }
    return environment.get_template(template).render(context)
