"""Certificates: trusting a private authority, serving with one, and saying why one was refused."""

import re
import ssl
from pathlib import Path

from seams.errors import InvalidInput

_NAME = "Use a name that the certificate has, or give the server one for this name."
_AUTHORITY = "If a private authority signed it, set SEAMS_CA_FILE to that authority's certificate."
# In the words of OpenSSL, libpq and rustls. libpq gives no reason for a certificate that it cannot verify.
_REFUSALS = (
    (
        r"(Hostname|IP address) mismatch|does not match host name|NotValidForName|not valid for name",
        "is for another name",
        _NAME,
    ),
    (r"certificate (has )?expired|InvalidCertificate\(\s*Expired", "has expired", "Renew it."),
    (r"is not yet valid|NotValidYet", "is not valid yet", "Check both clocks."),
    (r"root certificate file .* does not exist", "cannot be checked", _AUTHORITY),
    (r"certificate verify failed|InvalidCertificate|invalid peer certificate", "is not trusted", _AUTHORITY),
)


def refusal(server: str, error: object) -> str | None:
    """The message for an error that was caused by the certificate of `server`. None for any other."""
    for pattern, fault, remedy in _REFUSALS:
        if re.search(pattern, str(error)):
            return f"The certificate of {server} {fault}. {remedy}"
    return None


def trusting(authority: str | Path) -> ssl.SSLContext:
    """The system's authorities, and this one."""
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(authority)
    except OSError as error:
        cause = "it holds no certificate in PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise InvalidInput(f"Cannot use {authority} as an authority: {cause}.") from None
    return context


def check_both(certificate: Path | None, key: Path | None) -> None:
    if bool(certificate) != bool(key):
        raise InvalidInput("TLS needs both --tls-cert and --tls-key. One file that holds both can be given twice.")


def check_pair(certificate: Path, key: Path) -> None:
    """So that a server with a wrong file stops before it listens, and never asks for a passphrase."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password=b"")
    except OSError as error:
        cause = error.strerror
        if isinstance(error, ssl.SSLError):
            mismatch = error.reason == "KEY_VALUES_MISMATCH"
            cause = "the key is another certificate's" if mismatch else "both must be PEM, with no passphrase"
        raise InvalidInput(f"Cannot serve TLS with {certificate} and {key}: {cause}.") from None


def pinned_to(certificate: Path) -> ssl.SSLContext:
    """For a server's calls to itself, at an address that its certificate need not name."""
    context = ssl.create_default_context(cafile=certificate)
    context.check_hostname, context.verify_flags = False, ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
