"""A deployment's own certificate authority, whose key never leaves the controller."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from e2cfl.system.files import write_atomically

_LIFE = timedelta(days=3650)
# A new machine's clock may be behind.
_BACKDATED = timedelta(days=1)
_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, file: Path) -> None:
        """`file` holds its key and certificate, and is made if need be."""
        if not file.exists():
            key, name = ec.generate_private_key(ec.SECP256R1()), _name("e2cfl deployment")
            usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
            draft = _draft(name, name, key).add_extension(x509.BasicConstraints(True, 0), critical=True)
            _save(file, key, draft.add_extension(usage, critical=True).sign(key, hashes.SHA256()))
        loaded = serialization.load_pem_private_key(file.read_bytes(), None)
        assert isinstance(loaded, ec.EllipticCurvePrivateKey)
        self._key, self._certificate = loaded, x509.load_pem_x509_certificate(file.read_bytes())

    @property
    def public_text(self) -> bytes:
        return self._certificate.public_bytes(_PEM)

    def issue(self, file: Path, address: str) -> None:
        """A SuperLink's key and certificate. Its own programs reach it over loopback."""
        names = x509.SubjectAlternativeName(
            map(_alternative_name, [address, "127.0.0.1", "::1", "localhost"])
        )
        if file.exists():
            issued = x509.load_pem_x509_certificate(file.read_bytes()).extensions
            if issued.get_extension_for_class(x509.SubjectAlternativeName).value == names:
                return
        key = ec.generate_private_key(ec.SECP256R1())
        draft = _draft(_name("SuperLink"), self._certificate.subject, key)
        for extension in (
            names,
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            draft = draft.add_extension(extension, critical=False)
        _save(file, key, draft.sign(self._key, hashes.SHA256()))


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _alternative_name(address: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(address))
    except ValueError:
        return x509.DNSName(address)


def _draft(subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - _BACKDATED, now + _LIFE
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _save(file: Path, key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> None:
    private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_atomically(file, (certificate.public_bytes(_PEM) + private).decode())
