"""What an X.509 certificate permits, and whom it names. Signing and verification apply the same rules."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

lazy from cryptography import x509
lazy from cryptography.hazmat.primitives import hashes


@dataclass(frozen=True)
class Identity:
    """The holder of a certificate."""

    subject: str  # for display
    names: tuple[str, ...]  # the common names, the given name with the surname, and the email addresses
    fingerprint: str  # the SHA-256 of the certificate

    @classmethod
    def from_certificate(cls, certificate: x509.Certificate, subject: str) -> Self:
        """Return the holder of `certificate`, displayed as `subject`."""

        def get_values(oid: x509.ObjectIdentifier) -> list[str]:
            return [str(attribute.value) for attribute in certificate.subject.get_attributes_for_oid(oid)]

        names = get_values(x509.NameOID.COMMON_NAME)
        if (given := get_values(x509.NameOID.GIVEN_NAME)) and (surname := get_values(x509.NameOID.SURNAME)):
            names += [" ".join(given + surname), " ".join(surname + given)]
        names += get_values(x509.NameOID.EMAIL_ADDRESS)
        if alternatives := _get_extension(certificate, x509.SubjectAlternativeName):
            names += alternatives.get_values_for_type(x509.RFC822Name)
        return cls(subject, tuple(names), certificate.fingerprint(hashes.SHA256()).hex())

    def has_name(self, name: str) -> bool:
        """Return whether `name` is one of `names`, after `normalize_name`."""
        return normalize_name(name) in map(normalize_name, self.names)


def normalize_name(name: str) -> str:
    """Return `name` without differences of case, white space or Unicode form, as RFC 4518 compares names."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_certificate_fault(certificate: x509.Certificate, moment: datetime) -> str | None:
    """Return why `certificate` may not sign at `moment`, or None. One without a keyUsage extension has every usage."""
    usage = _get_extension(certificate, x509.KeyUsage)
    if usage and not (usage.digital_signature or usage.content_commitment):
        return "has neither of the key usages digitalSignature and nonRepudiation"
    return _find_validity_fault(certificate, moment)


def find_chain_fault(certificate: x509.Certificate, chain: Sequence[x509.Certificate], moment: datetime) -> str | None:
    """Return which issuer of `certificate` in `chain` is not valid at `moment`, or None. Other entries are ignored."""
    issuers = [other for other in chain if other.subject == certificate.issuer != certificate.subject]
    remaining = [other for other in chain if other not in issuers]
    faults = [
        f"has an issuer, {issuer.subject.rfc4514_string()}, that {fault}"
        if (fault := _find_validity_fault(issuer, moment))
        else find_chain_fault(issuer, remaining, moment)
        for issuer in issuers
    ]
    return faults[0] if faults and all(faults) else None


def _find_validity_fault(certificate: x509.Certificate, moment: datetime) -> str | None:
    if moment > certificate.not_valid_after_utc:
        return f"expired on {certificate.not_valid_after_utc:%Y-%m-%d at %H:%M} UTC"
    if moment < certificate.not_valid_before_utc:
        return f"is not valid before {certificate.not_valid_before_utc:%Y-%m-%d at %H:%M} UTC"
    return None


def _get_extension[T: x509.ExtensionType](certificate: x509.Certificate, kind: type[T]) -> T | None:
    return next((entry.value for entry in certificate.extensions if isinstance(entry.value, kind)), None)
