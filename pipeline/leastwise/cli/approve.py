"""leastwise approve"""

import os
from pathlib import Path

import click

from leastwise.cli.flags import Command, resolve_run_path, validate_person_name
from leastwise.cli.output import print_lines
from leastwise.errors import InputError
lazy from leastwise.runs.approval import approve_run
lazy from leastwise.runs.archive.signing import load_signer

FILE = click.Path(path_type=Path)


@click.command(cls=Command)
@click.argument("run_dir", type=FILE, callback=resolve_run_path)
@click.option("--name", required=True, callback=validate_person_name, help="Who accepts the run.")
@click.option("--note", default="", help="Why.")
@click.option("--certificate", type=FILE, help="Sign the approved copy of the PDF with this PKCS #12 or PEM file.")
@click.option("--key", type=FILE, help="The certificate's private key, if it has a file of its own.")
@click.option("--passphrase-env", metavar="VARIABLE", help="Environment variable that holds the key's passphrase.")
def approve(
    run_dir: Path, name: str, note: str, certificate: Path | None, key: Path | None, passphrase_env: str | None
) -> None:
    """Accept an archived run, so that later runs are compared with it even if it failed a gate."""
    if (key or passphrase_env) and not certificate:
        raise InputError("--key and --passphrase-env belong to a certificate. Name it with --certificate.")
    if passphrase_env and passphrase_env not in os.environ:
        raise InputError("The environment variable that --passphrase-env names is not set. Put the passphrase in it.")
    signer = load_signer(certificate, key, os.environ.get(passphrase_env or "")) if certificate else None
    directory, event = approve_run(run_dir, name, note, signer)
    gate_clause = f", although it failed {', '.join(event.failed_gates)}" if event.failed_gates else ""
    print_lines(f"{event.name} approved the run {event.run}{gate_clause}.", *(directory / file for file in event.files))
