{
  lib,
  stdenvNoCC,
  python3,
  git,
  git-filter-repo,
  coreutils,
  screen,
  restic,
  tzdata,
}:
let
  zones = "${tzdata}/share/zoneinfo";
  # Every script imports the helper, so these lines do a wrapper's job without a shell before each hook.
  # The programs go last: a session inherits this PATH, and should find the user's own first.
  bundled = ''
    own = "${lib.makeBinPath [ python3 git git-filter-repo coreutils screen restic ]}".split(":")
    os.environ["PATH"] = ":".join(dict.fromkeys([*filter(None, os.environ.get("PATH", "").split(":")), *own]))
    os.environ.setdefault("TZDIR", "${zones}")
  '';
  # zoneinfo is slow to load, so it learns where the zones are only at the places that import it anyway.
  findZones = ''s|^ *from zoneinfo import ZoneInfo$|&, reset_tzpath; reset_tzpath(["${zones}"])|'';
in
stdenvNoCC.mkDerivation {
  pname = "anna";
  inherit ((lib.importTOML ../lib/versions.toml).anna) version;
  src = ../.;

  installPhase = ''
    mkdir -p $out/share/bash-completion/completions
    cp -r bin hooks lib $out/
    ln -s $out/lib/completion.bash $out/share/bash-completion/completions/anna
    find $out -type f -executable -exec sed -i '1s|^#!.*python3.*|#!${python3.interpreter} -IS|' {} +
    printf %s ${lib.escapeShellArg bundled} > bundled.py
    sed -i '/^ROOT = /r bundled.py' $out/lib/anna_cfg.py
    grep -q TZDIR $out/lib/anna_cfg.py
    sed -i ${lib.escapeShellArg findZones} $out/bin/* $out/lib/exec/* $out/lib/anna_cfg.py
    grep -q reset_tzpath $out/lib/anna_cfg.py
    # The store resets file times, which would make ordinary bytecode stale at every run.
    ${python3.interpreter} -m compileall -q -f --invalidation-mode unchecked-hash $out/lib/anna_cfg.py
  '';

  meta = {
    description = "Claude Code as an always-on assistant for one person and their machines";
    mainProgram = "anna";
    platforms = lib.platforms.linux;
  };
}
