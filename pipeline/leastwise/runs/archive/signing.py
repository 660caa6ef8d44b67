"""PAdES signatures on copies of a report, through pyHanko."""

import importlib
import io
import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

lazy from cryptography import x509
lazy from cryptography.exceptions import UnsupportedAlgorithm
lazy from cryptography.hazmat.primitives import serialization
lazy from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
lazy from cryptography.hazmat.primitives.serialization import pkcs12
lazy from pyhanko.keys import load_certs_from_pemder_data, load_private_key_from_pemder_data
lazy from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
lazy from pyhanko.pdf_utils.reader import PdfFileReader
lazy from pyhanko.sign import PdfSignatureMetadata, fields, sign_pdf
lazy from pyhanko.sign.signers import SimpleSigner
lazy from pyhanko.sign.validation import EmbeddedPdfSignature, SignatureCoverageLevel, validate_pdf_signature
lazy from pyhanko.sign.validation.settings import KeyUsageConstraints
lazy from pyhanko_certvalidator import ValidationContext
lazy from pyhanko_certvalidator.registry import SimpleCertificateStore

from leastwise.errors import InputError, MachineError
from leastwise.runs.archive.certificates import Identity, find_certificate_fault, find_chain_fault

FIELD = "Approval"
PEM_MARKER = b"-----BEGIN"

type Credentials = SimpleSigner  # An alias is evaluated lazily. A dataclass field would import the optional pyHanko.
type TrustRoots = Sequence[Any]  # certificates of asn1crypto, which has no type annotations


@dataclass(frozen=True)
class Signer:
    """A private key with its certificate and chain, and the certificate's holder."""

    credentials: Credentials
    identity: Identity


@dataclass(frozen=True)
class Signature:
    """The result of validating one signature."""

    identity: Identity
    name: str  # as the signer states it
    reason: str
    fault: str | None  # None if it is intact and covers the whole file
    trust_fault: str | None  # None if the certificate could sign at the stated time, and chains to a trust root


def load_signer(certificate: Path, key: Path | None, passphrase: str | None) -> Signer:
    """Load `certificate`: PKCS #12, or PEM with a separate `key` or its own. It may hold its chain, in any order.

    Raise InputError if no certificate belongs to the key, or that certificate may not sign now.
    """
    _require_pyhanko()
    for path in filter(None, (certificate, key)):
        if not path.is_file():
            raise InputError(f"File not found: {path}. Check the path.")
    try:
        private_key, chain = _read_credentials(certificate, key, passphrase.encode() if passphrase else None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        raise InputError(
            f"Cannot read a certificate and its key from {certificate}. Give a PKCS #12 file, or a PEM certificate "
            "with --key. Put any passphrase in an environment variable, and name that in --passphrase-env."
        ) from None
    now = datetime.now(UTC)
    faults = {  # A renewed certificate has the same key as the one that it replaces.
        candidate: find_certificate_fault(candidate, now) or find_chain_fault(candidate, chain, now)
        for candidate in chain
        if candidate.public_key() == private_key.public_key()
    }
    if not faults:
        raise InputError(f"The key belongs to no certificate in {certificate}. Give the key that it was made with.")
    leaf = min(faults, key=lambda candidate: bool(faults[candidate]))
    if faults[leaf]:
        raise InputError(f"Cannot sign: the certificate in {certificate} {faults[leaf]}. Give a valid one.")
    credentials = _create_credentials(private_key, [leaf, *chain])
    return Signer(credentials, _get_identity(credentials.signing_cert))


def _read_credentials(
    certificate: Path, key: Path | None, secret: bytes | None
) -> tuple[PrivateKeyTypes, list[x509.Certificate]]:
    content = certificate.read_bytes()
    if key or PEM_MARKER in content:
        encoded = key.read_bytes() if key else content
        load_key = serialization.load_pem_private_key if PEM_MARKER in encoded else serialization.load_der_private_key
        chain = [x509.load_der_x509_certificate(entry.dump()) for entry in load_certs_from_pemder_data(content)]
        return load_key(encoded, secret), chain
    private_key, leaf, others = pkcs12.load_key_and_certificates(content, secret)
    if not private_key:
        raise ValueError("the PKCS #12 file has no private key")
    return private_key, [*filter(None, [leaf]), *others]


def _create_credentials(private_key: PrivateKeyTypes, chain: Sequence[x509.Certificate]) -> SimpleSigner:
    """Convert `private_key` and `chain`, which starts with its certificate, to pyHanko's types."""
    der, pkcs8 = serialization.Encoding.DER, serialization.PrivateFormat.PKCS8
    key = load_private_key_from_pemder_data(private_key.private_bytes(der, pkcs8, serialization.NoEncryption()), None)
    certificates = [next(load_certs_from_pemder_data(entry.public_bytes(der))) for entry in chain]
    store = SimpleCertificateStore.from_certs(certificates)  # type: ignore[no-untyped-call]
    return SimpleSigner(certificates[0], key, store)


def sign_report(pdf: bytes, signer: Signer, name: str, note: str) -> bytes:
    """Return `pdf` with an invisible signature appended as an incremental update. `note` is the signature's reason."""
    metadata = PdfSignatureMetadata(FIELD, name=name, reason=note or None, subfilter=fields.SigSeedSubFilter.PADES)
    field = fields.SigFieldSpec(FIELD, readable_field_name=FIELD)  # PDF/UA requires a readable field name.
    writer = IncrementalPdfFileWriter(io.BytesIO(pdf))
    signed: bytes = sign_pdf(writer, metadata, signer.credentials, new_field_spec=field).read()
    return signed


def load_trust_roots(paths: Sequence[Path]) -> TrustRoots:
    """Return the certificates in the PEM or DER files at `paths`. Raise InputError for a file that has none."""
    roots = []
    for path in paths:
        _require_pyhanko()
        try:
            certificates = list(load_certs_from_pemder_data(path.read_bytes()))
            if not [*map(_get_identity, certificates)]:  # This also parses them, which asn1crypto defers.
                raise ValueError("it holds no certificate")
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it holds no readable certificate"
            raise InputError(f"Cannot read --trust {path}: {reason}. Give a PEM or DER certificate.") from None
        roots += certificates
    return roots


def read_signatures(pdf: bytes, roots: TrustRoots = ()) -> list[Signature]:
    """Validate each signature in `pdf`, and its certificate against `roots`, without network access."""
    _require_pyhanko()
    try:
        return [_validate_signature(entry, roots) for entry in PdfFileReader(io.BytesIO(pdf)).embedded_signatures]
    except Exception:  # A damaged PDF or signature can fail in any of three libraries.
        return [Signature(Identity("", (), ""), "", "", "its signature cannot be read", None)]


def _validate_signature(signature: EmbeddedPdfSignature, roots: TrustRoots) -> Signature:
    moment = signature.self_reported_timestamp or datetime.now(UTC)
    context = ValidationContext(trust_roots=list(roots), moment=moment)
    any_usage = KeyUsageConstraints(key_usage=())  # pyHanko's default requires nonRepudiation.
    status = validate_pdf_signature(signature, context, key_usage_settings=any_usage, skip_diff=True)
    fault = None if status.intact and status.valid else "its signature does not match its content"
    if not fault and status.coverage != SignatureCoverageLevel.ENTIRE_FILE:
        fault = "it was changed after it was signed"
    trust_fault = find_certificate_fault(x509.load_der_x509_certificate(signature.signer_cert.dump()), moment)
    if not (trust_fault or status.trusted):
        trust_fault = "does not chain to one in --trust"
    name, reason = (str(signature.sig_object.get(key, "")) for key in ("/Name", "/Reason"))
    return Signature(_get_identity(signature.signer_cert), name, reason, fault, trust_fault)


def _get_identity(certificate: Any) -> Identity:
    return Identity.from_certificate(
        x509.load_der_x509_certificate(certificate.dump()), certificate.subject.human_friendly
    )


def _require_pyhanko() -> None:
    try:
        with warnings.catch_warnings(action="ignore"):  # It imports algorithms that cryptography has deprecated.
            importlib.import_module("pyhanko.sign.validation")
    except ImportError:
        raise MachineError("Signatures need pyHanko. Install it with: pip install 'leastwise[sign]'") from None
    for library in ("pyhanko", "pyhanko_certvalidator"):  # They log errors that they also return.
        logging.getLogger(library).setLevel(logging.CRITICAL)
