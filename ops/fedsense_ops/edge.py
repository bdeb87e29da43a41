"""Where an edge listens."""

from pathlib import Path

from fedsense.errors import BadInputError
from fedsense_node.edge.server import ListenSettings
from fedsense_ops.web.tls import public_settings, server_context


def edge_listening(
    home: Path, port: int, public: str | None, cert: Path | None, key: Path | None
) -> ListenSettings:
    """On loopback, or at `public` with the given certificate or else a generated one."""
    if public is None:
        if cert or key:
            raise BadInputError("--cert and --key are for --public")
        return ListenSettings(port=port)
    found = public_settings(home, public, cert, key or cert)
    pin = f"#pin={found['tls_fingerprint']}" if found["tls_fingerprint"] else ""
    tls = server_context(Path(str(found["tls_cert"])), Path(str(found["tls_key"])))
    host = str(found["tls_host"] or "0.0.0.0")
    return ListenSettings(host, port or int(found["tls_port"] or 0), f"{found['url']}{pin}", tls)
