"""`--quiet` prints nothing when the cache directories are not writable."""

import os

import pytest
from font_source_sans_pro import font_directory

from commands import JobHarness, spawn_cli
from tables import make_random_table


@pytest.mark.parametrize("extra_toml", ["", 'by = "g"'], ids=["layout_worker", "group_workers"])
def test_quiet_run_is_silent_without_writable_home(tmp_path, extra_toml):
    job = JobHarness(tmp_path, make_random_table(0, 60, 1, level_count=2), extra_toml, format="pdf")
    home, font_config, temporary_directory = tmp_path / "home", tmp_path / "fonts.conf", tmp_path / "tmp"
    home.touch()  # Not even root can create a directory under a regular file.
    temporary_directory.mkdir()
    font_config.write_text(  # It has no system cache, so Fontconfig must write one.
        f'<fontconfig><dir>{font_directory}</dir><cachedir prefix="xdg">fontconfig</cachedir></fontconfig>'
    )
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("XDG_", "MPL"))}
    environment |= {"HOME": str(home), "FONTCONFIG_FILE": str(font_config), "TMPDIR": str(temporary_directory)}
    process = spawn_cli("run", job.path, "--quiet", env=environment)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
    assert not [*temporary_directory.glob("leastwise-cache-*"), *temporary_directory.glob("matplotlib-*")]
