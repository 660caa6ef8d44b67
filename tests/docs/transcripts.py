"""Runs the `console` and `pycon` blocks of a Markdown page, and returns the page with their actual output."""

import code
import contextlib
import doctest
import io
import re
import shlex
import subprocess

from commands import invoke_cli

BLOCK = re.compile(r"^```(console|pycon)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
PRINT_EXIT_CODE = "echo $?"


def execute_page(markdown):
    """Return `markdown` with the output of each block replaced. The blocks run in order, in the working directory."""
    namespace = {}

    def execute_block(match):
        language, text = match.groups()
        return f"```{language}\n{run_shell(text) if language == 'console' else run_python(text, namespace)}```"

    return BLOCK.sub(execute_block, markdown)


def run_shell(text):
    """Return the transcript of the commands in `text`. One may fail only if the next prints its exit code."""
    commands, transcript, exit_code = COMMAND.findall(text), "", 0
    for command, next_command in zip(commands, [*commands[1:], None], strict=True):
        if command == PRINT_EXIT_CODE:
            output = f"{exit_code}\n"
        else:
            program, *arguments = shlex.split(command.replace("\\\n", ""))
            if program == "leastwise":  # In this process, which has already imported the libraries.
                process = invoke_cli(*arguments)
            else:
                process = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=60)
            output, exit_code = process.stdout + process.stderr, process.returncode
            assert exit_code == 0 or next_command == PRINT_EXIT_CODE, f"{command} exited {exit_code}: {output}"
        transcript += f"$ {command}\n{output}"
    return transcript


def run_python(text, namespace):
    """Return the transcript of the interactive statements in `text`, which run in `namespace`."""
    transcript = ""
    for example in doctest.DocTestParser().get_examples(text):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(code.compile_command(example.source), namespace)
        lines = [line.rstrip() for line in output.getvalue().splitlines()]
        transcript += "\n".join([">>> " + example.source.rstrip().replace("\n", "\n... "), *lines, ""])
    return transcript
