"""An audit as one HTML file, with no scripts and nothing to fetch."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedsense.wire.amounts import format_amount
from fedsense_auditor.results import Audit


def render_page(result: Audit) -> str:
    environment = Environment(
        loader=PackageLoader("fedsense_auditor"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["tokens"] = format_amount
    return environment.get_template("audit.html").render(audit=result)
