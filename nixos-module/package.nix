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
  # The helper reads this, which does a wrapper's job without a shell before each hook.
  bundled = builtins.toJSON {
    path = lib.makeBinPath [ python3 git git-filter-repo coreutils screen restic ];
    zones = "${tzdata}/share/zoneinfo";
  };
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
    echo ${lib.escapeShellArg bundled} > $out/lib/bundled.json
    # The store resets file times, which would make ordinary bytecode stale at every run.
    ${python3.interpreter} -m compileall -q -f --invalidation-mode unchecked-hash $out/lib/anna_cfg.py
  '';

  meta = {
    description = "Claude Code as an always-on assistant for one person and their machines";
    mainProgram = "anna";
    platforms = lib.platforms.linux;
  };
}
