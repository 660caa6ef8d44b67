"""Which certificates may sign, and what `verify --trust` accepts as proof of an approval."""

import hashlib
import shutil
from dataclasses import replace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from commands import JobHarness, invoke_cli, read_directory_tree
from leastwise.runs.archive import signing
from leastwise.runs.archive.certificates import Identity
from leastwise.runs.archive.journal import Journal
from pki import issue_credential
from tables import make_random_table

CA, EXPIRED, FUTURE = ["key_cert_sign"], (-30, -1), (1, 30)
ROOT = issue_credential("Root", usages=CA)
INTERMEDIATE = issue_credential("Intermediate", ROOT, CA)
REVIEWER = issue_credential("Reviewer", ROOT, ["digital_signature"])
DIRECTOR = issue_credential("Director", ROOT, ["digital_signature"])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    job = JobHarness(tmp_path_factory.mktemp("job"), make_random_table(0, 40, 1), format="pdf")
    job.run()
    job.path.with_name("root.pem").write_bytes(ROOT.certificate_pem)
    return job


@pytest.fixture
def job(original, tmp_path):
    shutil.copytree(original.path.parent, tmp_path, symlinks=True, dirs_exist_ok=True)
    return JobHarness(tmp_path, make_random_table(0, 40, 1))


def build_pem(credential, *chain):
    return credential.key_pem + b"".join(entry.certificate_pem for entry in chain or [credential])


def approve_latest(job, name, content=None, *flags, expected_exit_code=0):
    """Approve the latest run as `name`, signed with the certificate file `content` if there is one."""
    if content:
        (path := job.path.with_name("certificate")).write_bytes(content)
        flags += ("--certificate", path)
    process = invoke_cli("approve", job.latest_directory, "--name", name, "--note", "Checked", *flags)
    assert process.returncode == expected_exit_code, process.stderr
    return process


def verify_trust(job, expected_exit_code, path=None):
    process = invoke_cli("verify", path or job.archive_directory, "--trust", job.path.with_name("root.pem"))
    assert process.returncode == expected_exit_code, process.stdout + process.stderr
    return process.stdout


def rewrite_approval(job, **changes):
    """Replace the job's only approval in a journal whose hashes are all valid."""
    old, new = Journal.from_directory(job.archive_directory), Journal()
    ((approval,),) = old.approvals.values()
    for event in (*old.runs.values(), replace(approval, **changes)):
        new.add_event(event)
    (job.archive_directory / "journal.jsonl").write_bytes(new.to_bytes())
    (job.archive_directory / "index.html").unlink(missing_ok=True)


class TestCertificates:
    @pytest.mark.parametrize("usages", [["digital_signature"], ["content_commitment"], []])
    def test_signing_key_usages_are_accepted(self, job, usages):
        approve_latest(job, "Reviewer", build_pem(issue_credential("Reviewer", ROOT, usages)))
        for path in (job.archive_directory, job.latest_directory, *job.archive_directory.glob("signed/*/*")):
            assert "was approved by Reviewer" in verify_trust(job, 0, path)

    @pytest.mark.parametrize("key", [rsa.generate_private_key(65537, 2048), ed25519.Ed25519PrivateKey.generate()])
    def test_other_key_types_are_accepted(self, job, key):
        approve_latest(job, "Reviewer", build_pem(issue_credential("Reviewer", ROOT, key=key)))
        verify_trust(job, 0)

    @pytest.mark.parametrize("layout", ["leaf_first", "leaf_last", "separate_key", "pkcs12", "with_expired_entries"])
    def test_file_with_chain_is_accepted(self, job, layout, monkeypatch):
        monkeypatch.setenv("PHRASE", "open sesame")
        leaf = issue_credential("Reviewer", INTERMEDIATE, ["digital_signature"])
        replaced = issue_credential("Reviewer", INTERMEDIATE, valid_days=EXPIRED, key=leaf.key)
        unrelated = issue_credential("Unrelated", usages=CA, valid_days=EXPIRED)
        (key_path := job.path.with_name("key.pem")).write_bytes(leaf.key_pem)
        arguments = {
            "leaf_first": [build_pem(leaf, leaf, INTERMEDIATE, ROOT)],
            "leaf_last": [ROOT.certificate_pem + INTERMEDIATE.certificate_pem + build_pem(leaf)],
            "separate_key": [leaf.certificate_pem + INTERMEDIATE.certificate_pem, "--key", key_path],
            "pkcs12": [leaf.to_pkcs12(b"open sesame", INTERMEDIATE), "--passphrase-env", "PHRASE"],
            "with_expired_entries": [build_pem(leaf, replaced, unrelated, leaf, INTERMEDIATE)],
        }
        approve_latest(job, "Reviewer", *arguments[layout])
        verify_trust(job, 0)

    def test_unusable_certificate_is_refused(self, job):
        expired_issuer = issue_credential("Old issuer", ROOT, CA, EXPIRED)
        leaf, before = issue_credential("Reviewer", expired_issuer), read_directory_tree(job.archive_directory)
        for content, message in (
            (build_pem(issue_credential("Reviewer", valid_days=EXPIRED)), "expired on"),
            (build_pem(issue_credential("Reviewer", valid_days=FUTURE)), "is not valid before"),
            (build_pem(issue_credential("Reviewer", usages=["key_agreement"])), "neither of the key usages"),
            (build_pem(leaf, leaf, expired_issuer), "CN=Old issuer, that expired on"),
            (build_pem(REVIEWER, DIRECTOR), "The key belongs to no certificate"),
            (REVIEWER.certificate_pem, "Cannot read a certificate and its key"),
        ):
            assert message in approve_latest(job, "Reviewer", content, expected_exit_code=2).stderr
        assert read_directory_tree(job.archive_directory) == before

    @pytest.mark.parametrize(
        ("name", "expected"),
        [
            ("rené  EXAMPLE (sales)", True),
            ("Rene\u0301 Example", True),
            ("Example René", True),
            ("rene@example.com", True),
            ("René", False),
            ("Rene Example", False),
            ("Shop", False),
        ],
    )
    def test_name_matching(self, name, expected):
        email = x509.SubjectAlternativeName([x509.RFC822Name("rene@example.com")])
        subject = "CN=René Example (Sales),2.5.4.42=René,2.5.4.4=Example,O=Shop"
        identity = Identity.from_certificate(issue_credential(subject, extensions=[email]).certificate, subject)
        assert identity.has_name(name) == expected


class TestTrust:
    def test_job_without_signature_fails(self, job):
        assert "no signature" in verify_trust(job, 3)
        approve_latest(job, "Reviewer")
        for path in (job.archive_directory, job.latest_directory, *job.archive_directory.glob("approved/*/*")):
            output = verify_trust(job, 3, path)
            assert ("it is not signed" in output, "approved by" in output) == (True, False)

    @pytest.mark.parametrize("name", ["Director", "Reviewer"])
    def test_unsigned_approval_after_signed_one_fails(self, job, name):
        approve_latest(job, "Reviewer", build_pem(REVIEWER))
        approve_latest(job, name)
        assert f"{name!r} is not proven: it is not signed" in verify_trust(job, 3)

    def test_unsigned_approval_of_other_run_fails(self, job):
        job.run()
        approve_latest(job, "Reviewer")
        job.run("--format", "pdf")
        approve_latest(job, "Reviewer", build_pem(REVIEWER))
        verify_trust(job, 0, job.latest_directory)
        assert "it is not signed" in verify_trust(job, 3)

    def test_unsigned_approval_is_replaced_only_by_same_approver(self, job):
        approve_latest(job, "Reviewer")
        approve_latest(job, "Director", build_pem(DIRECTOR))
        verify_trust(job, 3)
        approve_latest(job, "Reviewer", build_pem(REVIEWER))
        assert verify_trust(job, 0).count("was approved by Reviewer") == 1

    def test_name_that_certificate_lacks_fails_until_corrected(self, job, tmp_path):
        assert "does not name 'Director'" in approve_latest(job, "Director", build_pem(REVIEWER)).stderr
        copy = shutil.copy(next(job.archive_directory.glob("signed/*/*")), tmp_path)
        for path in (job.archive_directory, job.latest_directory, copy):
            output = verify_trust(job, 3, path)
            assert ("does not name 'Director'" in output, "approved by" in output) == (True, False)
        assert "does not name 'Director'" in invoke_cli("verify", job.archive_directory).stdout
        approve_latest(job, "Reviewer", build_pem(REVIEWER))
        assert "Director" not in verify_trust(job, 0)

    def test_other_issuer_fails(self, job):
        approve_latest(job, "Reviewer", build_pem(issue_credential("Reviewer", issue_credential("Root", usages=CA))))
        assert "does not chain" in verify_trust(job, 3)
        process = invoke_cli("verify", job.archive_directory)
        assert (process.returncode, "Not checked: who issued" in process.stdout) == (0, True)

    def test_signature_with_expired_certificate_fails(self, job, monkeypatch):
        with monkeypatch.context() as patch:
            patch.setattr(signing, "find_certificate_fault", lambda *_: None)
            approve_latest(job, "Reviewer", build_pem(issue_credential("Reviewer", ROOT, valid_days=EXPIRED)))
        assert "expired on" in verify_trust(job, 3)

    @pytest.mark.parametrize(
        "changes",
        [{"name": "REVIEWER"}, {"note": "Other"}, {"time": "2001-01-01T00:00:00Z"}, {"files": {}}, {"certificate": ""}],
    )
    def test_journal_that_differs_from_signed_copy_fails(self, job, changes):
        approve_latest(job, "Reviewer", build_pem(REVIEWER))
        rewrite_approval(job)
        verify_trust(job, 0)
        rewrite_approval(job, **changes)
        assert "approved by" not in verify_trust(job, 3)

    def test_signed_copy_without_cover_is_accepted(self, job):
        """Leastwise 0.2.0 signed the report itself."""
        approve_latest(job, "Reviewer", build_pem(REVIEWER))
        (path,) = job.archive_directory.glob("signed/*/*")
        signer = signing.load_signer(job.path.with_name("certificate"), None, None)
        signed = signing.sign_report((job.latest_directory / "report.pdf").read_bytes(), signer, "Reviewer", "Checked")
        path.write_bytes(signed)
        name = path.relative_to(job.archive_directory).as_posix()
        rewrite_approval(job, files={name: hashlib.sha256(signed).hexdigest()})
        verify_trust(job, 0)
        rewrite_approval(job, note="Other")
        assert "another name or note" in verify_trust(job, 3)

    @pytest.mark.parametrize("content", [b"", b"text", REVIEWER.key_pem], ids=["empty", "text", "key"])
    def test_trust_file_without_certificate_is_input_error(self, job, content):
        job.path.with_name("root.pem").write_bytes(content)
        verify_trust(job, 2)
