"""Anna as she was released, from the repository's own history."""

import subprocess

import pytest

from support.home import ROOT

RELEASES = {1: "ccf0c33", 2: "7646084"}  # by the format version of what each stores


def unpack(commit, folder):
    """That commit's scripts and manual, in this folder."""
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", commit, "bin", "hooks", "lib", "docs"], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"needs a clone that has the commit {commit}")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
