"""Approval of a run, and the approved copies of its PDFs."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from pypdf import PdfReader

from commands import JobHarness, invoke_cli, read_directory_tree, spawn_cli
from leastwise.runs.archive.journal import Journal
from pki import issue_credential
from tables import make_random_table

GATES = "[gates]\nmin_rows = 50"
NAME, NOTE = "<b>Reviewer</b>", "A short month"
LONG_NOTE = "本月较短。\n" * 90 + "Control \x1b and private use \ue000."


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A run that failed a gate, with an unsigned and a signed approval."""
    job = JobHarness(tmp_path_factory.mktemp("job"), make_random_table(0, 40, 1), GATES, format="pdf")
    job.run(expected_exit_code=3)
    job.before = read_directory_tree(job.run_directories[0])
    job.path.with_name("reviewer.p12").write_bytes(issue_credential("Reviewer").to_pkcs12(b"open sesame"))
    command = ("approve", job.latest_directory, "--name", NAME, "--note", NOTE)
    assert invoke_cli(*command).returncode == 0
    flags = ("--certificate", job.path.with_name("reviewer.p12"), "--passphrase-env", "PHRASE")
    process = spawn_cli(*command, *flags, env=os.environ | {"PHRASE": "open sesame"})
    assert process.returncode == 0, process.stderr
    job.copies = {kind: next(job.archive_directory.glob(f"{kind}/*/report.pdf")) for kind in ("approved", "signed")}
    return job


@pytest.fixture(scope="module")
def grouped_job(tmp_path_factory):
    """A run of two groups in Chinese, with an unsigned and a signed approval whose note fills several pages."""
    table, directory = make_random_table(0, 60, 1, level_count=2), tmp_path_factory.mktemp("grouped")
    job = JobHarness(directory, table, f'by = "g"\nlang = "zh"\npaper = "letter"\n{GATES}', format="pdf")
    job.run(expected_exit_code=3)
    credential = issue_credential("审核人")
    (directory / "signer.pem").write_bytes(credential.key_pem + credential.certificate_pem)
    for flags in ([], ["--certificate", directory / "signer.pem"]):
        process = invoke_cli("approve", job.latest_directory, "--name", "审核人", "--note", LONG_NOTE, *flags)
        assert process.returncode == 0, process.stderr
    return job


def test_approval_preserves_run_and_appears_in_history(job):
    assert read_directory_tree(job.run_directories[0]) == job.before
    history = (job.archive_directory / "index.html").read_text()
    assert f"&lt;b&gt;Reviewer&lt;/b&gt; approved this run on {job.run_directories[0].name[:4]}" in history
    links = [path.relative_to(job.archive_directory).as_posix() for path in job.copies.values()]
    assert all(text in history for text in (NOTE, *links))


@pytest.mark.parametrize(("kind", "statement"), [("approved", "is not signed"), ("signed", "Common Name: Reviewer")])
def test_copy_is_cover_page_then_unchanged_report(job, kind, statement):
    path, original = job.copies[kind], job.latest_directory / "report.pdf"
    assert path.read_bytes().startswith(original.read_bytes())
    copy, report = PdfReader(path, strict=True), PdfReader(original)
    cover, *pages = (page.extract_text() for page in copy.pages)
    record = json.loads(copy.attachments["leastwise-approval.json"][0])
    expected = (f"Approved by {NAME}", record["time"][:10], NOTE, "under the limit of 50", statement)
    assert [text for text in expected if text not in cover] == []
    assert pages == [page.extract_text() for page in report.pages]
    assert (copy.page_labels, copy.metadata.title) == (["i", *report.page_labels], report.metadata.title)
    assert copy.attachments["results.json"] == report.attachments["results.json"]


def test_cover_and_report_fonts_have_distinct_names(job):
    pages = PdfReader(job.copies["approved"]).pages[:2]
    cover, report = ({font["/BaseFont"] for font in page["/Resources"]["/Font"].values()} for page in pages)
    assert cover and cover.isdisjoint(report)


def test_each_group_has_tagged_cover_pages(grouped_job):
    paths = sorted(grouped_job.archive_directory.glob("approved/*/*/report.pdf"))
    assert len(paths) == 2
    for path in paths:
        copy = PdfReader(path)
        assert path.parent.name in copy.pages[0].extract_text()
        assert (copy.page_labels[1], copy.pages[0].mediabox) == ("ii", copy.pages[-1].mediabox)
        numbers = copy.root_object["/StructTreeRoot"]["/ParentTree"]["/Nums"]
        parents = dict(zip(numbers[::2], numbers[1::2], strict=True))
        for page in copy.pages:
            elements = [element.get_object() for element in parents[page["/StructParents"]]]
            assert {element.raw_get("/Pg") for element in elements} == {page.indirect_reference}
    trust = grouped_job.path.with_name("signer.pem")
    assert invoke_cli("verify", grouped_job.archive_directory, "--trust", trust).returncode == 0


@pytest.mark.parametrize("standard", ["3a", "ua1"])
def test_copies_conform_to_pdfa_and_pdfua(job, grouped_job, standard):
    if not (verapdf := os.environ.get("VERAPDF") or shutil.which("verapdf")):
        pytest.skip("veraPDF is not installed")
    paths = [*job.copies.values(), *grouped_job.archive_directory.glob("*/*-1/level 0/report.pdf")]
    command = [verapdf, "--flavour", standard, "--format", "text", "--verbose", *paths]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert [line[:4] for line in output.splitlines()] == ["PASS"] * 4, output


@pytest.mark.parametrize("kind", ["approved", "signed"])
def test_verify_reads_approval_from_copy_alone(job, kind, tmp_path):
    for path in (job.copies[kind], shutil.copy(job.copies[kind], tmp_path)):
        process = invoke_cli("verify", path, "--data", job.data_path)
        assert (process.returncode, f"was approved by {NAME}" in process.stdout) == (0, True), process.stdout


@pytest.mark.parametrize("kind", ["approved", "signed"])
def test_verify_detects_modified_copy(job, kind, tmp_path):
    archive = shutil.copytree(job.archive_directory, tmp_path / "job", symlinks=True)
    path = archive / job.copies[kind].relative_to(job.archive_directory)
    content = path.read_bytes()
    path.write_bytes(content + b"%\n")
    assert [invoke_cli("verify", target).returncode for target in (archive, archive / "latest", path)] == [3, 3, 3]
    path.unlink()
    assert "report.pdf is missing" in invoke_cli("verify", archive).stdout
    (tmp_path / "copy.pdf").write_bytes(content.replace(b"%PDF-1.7", b"%PDF-1.6", 1))
    assert invoke_cli("verify", tmp_path / "copy.pdf").returncode == 3


def test_verify_detects_modified_or_removed_signature(job, tmp_path):
    signed = job.copies["signed"].read_bytes()
    unsigned = signed[: signed.rindex(b"%%EOF", 0, signed.index(b"/ByteRange")) + 6]
    for changed in (signed.replace(b"A short month", b"A great month"), signed + b"%\n", unsigned):
        (tmp_path / "copy.pdf").write_bytes(changed)
        assert invoke_cli("verify", tmp_path / "copy.pdf").returncode == 3


def test_pruning_deletes_unsigned_copies_and_keeps_signed_ones(job, tmp_path):
    shutil.copytree(job.path.parent, tmp_path, symlinks=True, dirs_exist_ok=True)
    clone = JobHarness(tmp_path, make_random_table(0, 60, 1), GATES)
    clone.run()
    archive = clone.archive_directory
    assert invoke_cli("prune", archive, "--keep", "1", "--name", "Keeper").returncode == 0
    assert [path.parts[-3] for path in archive.glob("*/*/report.pdf")] == ["signed"]
    history = (archive / "index.html").read_text()
    assert ("./signed/" in history, "./approved/" in history) == (True, False)
    assert invoke_cli("verify", archive).returncode == 0


def test_run_without_pdf_is_approved_without_copy(tmp_path):
    job = JobHarness(tmp_path, make_random_table(0, 40, 1))
    job.run()
    assert invoke_cli("approve", job.latest_directory, "--name", "Reviewer").returncode == 0
    ((event,),) = Journal.from_directory(job.archive_directory).approvals.values()
    assert (event.name, event.files) == ("Reviewer", {})


def test_rejected_approval_leaves_archive_unchanged(job, monkeypatch):
    monkeypatch.setenv("PHRASE", "open sesame")
    before = read_directory_tree(job.archive_directory)
    signing = [job.latest_directory, "--name", "Reviewer", "--certificate", job.path.with_name("reviewer.p12")]
    for arguments in (
        [job.latest_directory, "--name", " "],
        [job.latest_directory, "--name", os.fsdecode(b"Ren\xe9")],
        [job.archive_directory, "--name", "Reviewer"],
        signing,
        [*signing, "--passphrase-env", "PHRASE", "--note", "x" * 8001],
    ):
        process = invoke_cli("approve", *arguments)
        assert (process.returncode, read_directory_tree(job.archive_directory)) == (2, before), process.stderr


def test_unsigned_approval_and_verify_need_no_signing_libraries(job, tmp_path):
    archive = shutil.copytree(job.archive_directory, tmp_path / "job", symlinks=True)
    script = "import sys; sys.modules.update(pyhanko=None, cryptography=None); from leastwise.cli import main; main()"
    for arguments in (["approve", archive / "latest", "--name", "Reviewer"], ["verify", archive]):
        process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
    assert "Not checked: the signature of signed/" in process.stdout
