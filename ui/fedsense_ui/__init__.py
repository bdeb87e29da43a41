"""The look and the safeguards that fedsense's web apps share.

`install(app, secret=..., cookie=...)` gives a Flask app the static files, templates and filters,
a content security policy that allows no inline script or style, and CSRF checks on every POST.

A page extends `ui/base.html` and fills the blocks `title`, `area` (the app's name, beside the
logo), `nav` (`ui.nav_link`s), `content` and perhaps `head` and `footer`. `flash(text)` and
`flash(text, "bad")` show above the content. Each macro is described in `ui/macros.html`:

    {% import "ui/macros.html" as ui %}
    {{ ui.heading("Earnings", lead="Paid by the contract.") }}
    <dl class="tiles" id="totals" data-live="2">{{ ui.tile("Earned", units|amount, "tokens") }}</dl>
    {% call ui.form(url_for("claim")) %}
      {{ ui.field("payee", "Pay to", payee, error=errors.payee) }}<button>Claim</button>
    {% endcall %}

Pico styles plain HTML (`<button class="secondary outline">`, `<progress>`, `<details>`). Layout
classes are `columns` (side by side where there is room), `row`, `cards`, `tiles`, `narrow`,
`tabs` (a `nav`) and `facts` (a `dl`); text classes are `muted`, `number` (a right-aligned cell) and
`visually-hidden`. Tones are `good`, `warn`, `bad`, `info` and `neutral`.

Behaviour comes from attributes:

    data-live="SECONDS"   With an id: the page is fetched again (or `data-src` is) and this element
                          is updated in place, keeping focus, typed text and open details. It stops
                          when the fresh element has no `data-live`.
    data-confirm="TEXT"   On a form: ask before sending it.
    data-autosubmit       On an input: send its form when it changes. A value names the id of the
                          button to send it with.
    data-plots="ID"       On a select: that chart shows the chosen option's `data-plot`.
    data-zone             On a hidden input: it is given the browser's time zone.

Filters: `amount` (token units, exactly), `number`, `short` (address, hash or CID), `when` (Unix
time or datetime, shown in the reader's zone), `duration`, `size` and `sentence`. Charts are made
with `Chart` and `Line`, and drawn by `ui.chart`. `error_page` renders a failure.
"""

from fedsense_ui.charts import Chart, Line
from fedsense_ui.extension import csrf, error_page, install

__all__ = ["Chart", "Line", "csrf", "error_page", "install"]
