"""Generates certificates for the tests of signatures."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12

PEM = serialization.Encoding.PEM
KEY_USAGES = (
    "digital_signature content_commitment key_encipherment data_encipherment key_agreement key_cert_sign crl_sign "
    "encipher_only decipher_only"
)


@dataclass(frozen=True)
class Credential:
    """A certificate and its private key."""

    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @property
    def certificate_pem(self):
        return self.certificate.public_bytes(PEM)

    @property
    def key_pem(self):
        return self.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())

    def to_pkcs12(self, passphrase, *chain):
        """Return a PKCS #12 file that also holds the certificates of the credentials in `chain`."""
        others, encryption = [entry.certificate for entry in chain], serialization.BestAvailableEncryption(passphrase)
        return pkcs12.serialize_key_and_certificates(b"", self.key, self.certificate, others or None, encryption)


def issue_credential(name, issuer=None, usages=(), valid_days=(-30, 30), key=None, extensions=()):
    """Return a credential for the common name or RFC 4514 subject `name`. Without `issuer`, it is self-signed.

    `valid_days` are offsets from now. Without `usages` there is no keyUsage extension, and key_cert_sign makes a CA.
    """
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(name if "=" in name else f"CN={name}")
    start, end = (datetime.now(UTC) + timedelta(days=days) for days in valid_days)
    issuer_name = issuer.certificate.subject if issuer else subject
    builder = x509.CertificateBuilder(issuer_name, subject, key.public_key(), x509.random_serial_number(), start, end)
    if usages:
        builder = builder.add_extension(x509.KeyUsage(*(usage in usages for usage in KEY_USAGES.split())), True)
    for extension in (x509.BasicConstraints("key_cert_sign" in usages, None), *extensions):
        builder = builder.add_extension(extension, False)
    return Credential(builder.sign(issuer.key if issuer else key, hashes.SHA256()), key)
