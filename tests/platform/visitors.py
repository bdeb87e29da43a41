"""A browser without JavaScript, for the platform's pages."""

import html
import re
import secrets

import numpy as np
import requests

from fedsense_client import Platform
from fedsense_platform.db import accounts, sign_ins
from fedsense_platform.db.database import Database

PASSWORD = "a long enough password"


class Visitor(requests.Session):
    def __init__(self, url):
        super().__init__()
        self.url = url

    def request(self, method, url, **options):
        return super().request(method, self.url + url.removeprefix(self.url), **options)

    def send_form(self, page, action=None, files=None, **fields):
        """Posts with the CSRF token of a form on `page`."""
        token = re.search('name="csrf_token" value="([^"]+)"', self.get(page).text)[1]
        return self.post(action or page, {"csrf_token": token, **fields}, files=files)

    @property
    def is_signed_in(self):
        return self.get("/dashboard", allow_redirects=False).status_code == 200


class Account:
    """An operator, with its `api` client and links that sign it in."""

    def __init__(self, platform, name=None):
        self.name, self._url = name or secrets.token_hex(4), platform.url
        self.db = Database(platform.settings.database_url)
        self.row = accounts.operator_named(self.db, self.name)
        self.api = Platform(platform.url, accounts.issue_token(self.db, self.row.address, "tests"))

    def link(self):
        return sign_ins.new_link(self.db, self._url, self.row)

    def visitor(self):
        visitor = Visitor(self._url)
        visitor.send_form(self.link(), later="")
        return visitor


def text_of(response):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def shown_once(response):
    """The link or token in the page's green notice."""
    return html.unescape(re.search('notice good".*?<code>(.*?)</code>', response.text, re.S)[1])


def error_beside(response, field):
    found = re.search(f'id="{re.escape(field)}-remark" class="error">(.*?)<', response.text)
    return found and html.unescape(found[1])


def readings(times=None):
    """The CSV of a wave, by default hourly."""
    times = times or np.datetime64("2026-03-01T00:00") + np.arange(400) * np.timedelta64(1, "h")
    rows = (f"{time},{np.sin(at / 3):.3f},{at % 7}" for at, time in enumerate(times))
    return "\n".join(["time,level,other", *rows]).encode()
