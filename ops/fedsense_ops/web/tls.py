"""The certificate that the platform shows to other machines."""

import datetime
import ipaddress
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fedsense.errors import BadInputError
from fedsense.files import read_or_create

_PEM = serialization.Encoding.PEM

LOOPBACK_ONLY: dict[str, str | int | None] = dict.fromkeys(
    ("url", "tls_cert", "tls_key", "tls_fingerprint", "tls_host", "tls_port")
)


def public_settings(
    home: Path, url: str, cert: Path | None, key: Path | None
) -> dict[str, str | int | None]:
    """The settings that serve `url`, with the given certificate or else a generated one."""
    host, port = _address(url)
    fingerprint = None
    if cert is None:
        cert = key = home / "keys" / f"tls-{host}.pem"
        pem = read_or_create(cert, lambda: _self_signed(host))
        fingerprint = x509.load_pem_x509_certificate(pem).fingerprint(hashes.SHA256()).hex()
    server_context(cert, key)
    return {
        "url": url.rstrip("/"),
        "tls_cert": str(cert),
        "tls_key": str(key),
        "tls_fingerprint": fingerprint,
        "tls_host": "::" if ":" in host else None,
        "tls_port": port,
    }


def server_context(cert: Path | None, key: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # With no password given, OpenSSL would wait for one at the terminal.
        context.load_cert_chain(cert or "", key, password="")
    except OSError as error:
        raise BadInputError(
            f"{cert} and {key} are not a PEM certificate and its unencrypted key: {error}"
        ) from None
    return context


def _address(url: str) -> tuple[str, int]:
    wrong = BadInputError(f"the public URL must be https://HOST or https://HOST:PORT, not {url}")
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise wrong from None
    if url.rstrip("/") != f"https://{parts.netloc}" or not host or port == 0 or "@" in url:
        raise wrong
    return host, port or 443


def _self_signed(host: str) -> bytes:
    """A key and its certificate. It lasts, since a new one would void every invitation."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "fedsense")])
    try:
        subject: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        subject = x509.DNSName(host)
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=3650))
        .add_extension(x509.SubjectAlternativeName([subject]), critical=False)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return certificate.public_bytes(_PEM) + secret
