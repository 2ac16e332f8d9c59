# A stand-in for nixpkgs, made of this machine's programs. What it does not list is an error.
{
  system ? builtins.currentSystem,
  lib ? import ./lib.nix,
}:
let
  run =
    name: env: script:
    derivation (
      env
      // {
        inherit name system;
        builder = "/bin/bash";
        PATH = "/usr/bin:/bin";
        # Without the exit, bash would exec its last command, and nix sometimes kills that.
        args = [ "-euo" "pipefail" "-c" "${script}\nexit 0" ];
      }
    );
  borrowed = name: programs: run name { } "mkdir -p $out/bin; for p in ${programs}; do ln -s /usr/bin/$p $out/bin/; done";
  python = borrowed "python3" "python3";

  # As in nixpkgs, a converter writes the file in a build, and a value is anything but null.
  toml = {
    type = with lib.types; oneOf [ bool int float str path (attrsOf toml.type) (listOf toml.type) ];
    generate = name: value: run name { VALUE = builtins.toJSON value; } "python3 ${./json2toml.py} > $out";
  };

  pkgs =
    lib.genAttrs [ "git" "git-filter-repo" "screen" "restic" "bash" "bun" "ruff" "mypy" "statix" "deadnix" ] (name: borrowed name name)
    // {
      inherit lib;
      coreutils = borrowed "coreutils" "date df env cat sleep timeout";
      libfaketime = borrowed "libfaketime" "faketime";
      claude-code = run "claude-code" { } "mkdir -p $out/bin; ln -s /bin/false $out/bin/claude";
      tzdata = run "tzdata" { } "mkdir -p $out/share; ln -s /usr/share/zoneinfo $out/share/";
      python3 = python // {
        interpreter = "${python}/bin/python3";
        withPackages = pick: builtins.deepSeq (pick { pytest = { }; pytest-subprocess = { }; }) python;
      };

      formats.toml = _: toml;
      runtimeShell = "/bin/bash";
      runCommand = run;
      writeText = name: text: run name { inherit text; } ''printf %s "$text" > $out'';
      mkShellNoCC = { packages, ANNA_TEST_VENV }: run "shell" { inherit packages ANNA_TEST_VENV; } "touch $out";
      callPackage = file: extra: import file (builtins.intersectAttrs (builtins.functionArgs (import file)) pkgs // extra);
      stdenvNoCC.mkDerivation =
        { pname, version, src, installPhase, meta }:
        run "${pname}-${version}" { inherit src; } "cp -r $src source; chmod -R u+w source; cd source\n${installPhase}"
        // { inherit meta; };
    };
in
pkgs
