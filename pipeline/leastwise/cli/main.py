"""The command group, and the message and exit code for each kind of failure."""

import gc
import io
import os
import sys
import traceback

import click

from leastwise.cli import approve, compare, init, output, predict, prune, run, verify
from leastwise.cli.caches import configure_cache_directories
from leastwise.cli.output import print_lines
from leastwise.engine.gc_threshold import ALLOCATIONS_PER_COLLECTION
from leastwise.errors import LeastwiseError, MachineError
from leastwise.version import __version__

INTERRUPTED_EXIT_CODE = 130


@click.group(
    commands=[run.run, init.init, predict.predict, compare.compare, verify.verify, approve.approve, prune.prune],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="leastwise")
def leastwise() -> None:
    """Turn a data file into a linear regression report."""
    configure_cache_directories()


def main() -> None:
    """Run the command in `sys.argv`, and exit with its code."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The engine limits BLAS to one thread, so the others need not start.
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    output.configure_logging()
    exit_code = _run_command()
    output.flush_streams()
    if output.write_errors and exit_code != MachineError.exit_code:
        exit_code = _report_error(f"Cannot write to standard output: {output.write_errors[0].strerror}.")
    output.write_errors.clear()
    gc.freeze()  # Skips the garbage collection at interpreter shutdown.
    sys.exit(exit_code)


def _run_command() -> int:
    try:
        return leastwise.main(prog_name="leastwise", standalone_mode=False) or 0  # Most commands return None.
    except click.ClickException as error:
        error.show(usage := io.StringIO())
        print_lines(usage.getvalue().rstrip(), err=True)
        return error.exit_code
    except click.Abort:
        print_lines("Interrupted.", err=True)
        return INTERRUPTED_EXIT_CODE
    except LeastwiseError as error:
        return _report_error(error, error.exit_code)
    except MemoryError:
        return _report_error("The machine ran out of memory. Close other programs, or fit fewer columns.")
    except OSError as error:
        return _report_error(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
    except Exception:
        print_lines(traceback.format_exc().rstrip(), err=True)
        return LeastwiseError.exit_code


def _report_error(message: object, exit_code: int = MachineError.exit_code) -> int:
    print_lines(f"Error: {message}", err=True)
    return exit_code
