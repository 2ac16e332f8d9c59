"""The hooks that run most, as the Nix package ships them."""

import shutil

from benchmarks.tools import HOOK_GOALS, furnished_home, new_home, show, show_job
from support.nix import Nix


def measure(options):
    if not shutil.which("nix"):
        show("the Nix package: not measured, as it needs nix", "")
        return
    with furnished_home() as builder:
        folder = builder.base / "nix"
        folder.mkdir()
        with new_home(root=Nix(builder, folder).package()) as home:
            for name, goal in HOOK_GOALS.items():
                show_job(home, f"hook from the Nix package: {name}", home.hook(name), options.rounds, goal)
