"""Adds the pages to the application."""

from apiflask import APIBlueprint
from flask import Flask

import fedsense_ui
from fedsense_platform.db.sign_ins import LIFETIMES, SHORTEST_PASSWORD
from fedsense_platform.db.tables import Purpose
from fedsense_platform.settings import Settings
from fedsense_platform.web.pages import (
    account,
    coverage,
    dashboard,
    downloads,
    edges,
    explorer,
    login,
    lookup,
    members,
    public,
    topologies,
)
from fedsense_platform.web.pages.wizard import views as wizard
from fedsense_platform.web.rpc import routes as rpc


def add_pages(app: Flask, settings: Settings) -> None:
    """Call it once the API's routes are registered. They take no cookie, so need no CSRF token."""
    for routes in app.blueprints.values():
        if isinstance(routes, APIBlueprint) or routes is rpc.routes:
            fedsense_ui.csrf.exempt(routes)
    cookie = f"fedsense-{settings.web_port}"
    fedsense_ui.install(app, secret=settings.secret("cookies"), cookie=cookie)
    app.config.update(
        SESSION_COOKIE_SECURE=settings.url.startswith("https:"),
        PERMANENT_SESSION_LIFETIME=LIFETIMES[Purpose.SESSION],
        # Otherwise a live refresh could write an old cookie over a newer one.
        SESSION_REFRESH_EACH_REQUEST=False,
    )
    app.jinja_env.globals.update(
        coalition_map=topologies.coalition_map,
        fork_groups=topologies.fork_groups,
        task_topology=topologies.task_topology,
        signed_in=login.signed_in,
        shortest_password=SHORTEST_PASSWORD,
    )
    for part in (
        public,
        explorer,
        lookup,
        login,
        account,
        dashboard,
        members,
        coverage,
        edges,
        downloads,
        wizard,
    ):
        # APIFlask reads this from any blueprint that has a `before_request`.
        part.routes.enable_openapi = False
        app.register_blueprint(part.routes)
