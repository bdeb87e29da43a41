"""Runs the platform under gunicorn: plain HTTP on loopback, and TLS for other machines."""

import logging
import pkgutil
import resource
from typing import Any

from gunicorn.app.base import BaseApplication

from fedsense.limits import LIMITS
from fedsense.threads import expect_many_threads
from fedsense_ops.web import tls
from fedsense_ops.web.gunicorn_worker import FairWorker
from fedsense_platform.logs import start_logging
from fedsense_platform.settings import LOOPBACK, Settings

# Each long poll holds a thread. With one address at its limit, a full round must still fit.
# Threads are only created as they are needed.
_THREADS = LIMITS.connections_per_address + LIMITS.participants
_CONNECTIONS = 2 * _THREADS


def _log_as_json(arbiter: object) -> None:
    """Hands gunicorn's records to the root logger. `logconfig_dict` would turn on an access log."""
    logging.getLogger("gunicorn.error").propagate = True


class WebServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: Settings, factory: str) -> None:
        self._settings = settings
        self._factory = factory
        super().__init__()

    def load_config(self) -> None:
        settings = self._settings
        options: dict[str, Any] = {
            "bind": [f"{LOOPBACK}:{settings.web_port}"],
            "workers": 1,
            "worker_class": FairWorker,
            "errorlog": None,
            "on_starting": _log_as_json,
            "threads": _THREADS,
            "worker_connections": _CONNECTIONS,
            "keepalive": 75,
            # sendfile would bypass the timeout on slow readers.
            "sendfile": False,
            "graceful_timeout": 1,
            "timeout": 120,
            "control_socket_disable": True,
        }
        if settings.tls_port:
            host = f"[{settings.tls_host}]" if ":" in settings.tls_host else settings.tls_host
            context = tls.server_context(settings.tls_cert, settings.tls_key)
            options["bind"].append(f"{host}:{settings.tls_port}")
            options["certfile"] = str(settings.tls_cert)
            # By default gunicorn reads the certificate again for every connection.
            options["ssl_context"] = lambda config, default: context
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return pkgutil.resolve_name(self._factory)()

    def run(self) -> None:
        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 3 * _CONNECTIONS if most == resource.RLIM_INFINITY else min(3 * _CONNECTIONS, most)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), most))
        start_logging("web", self._settings)
        expect_many_threads()
        super().run()


if __name__ == "__main__":
    WebServer(Settings.load(), "fedsense_platform.web.app:create_app").run()
