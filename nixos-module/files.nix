# The folder /etc/xdg/anna. anna-install links what is in it into the user's home.
{
  lib,
  pkgs,
  cfg,
  home,
  settings,
  secrets,
  units,
}:
let
  inherit (lib) escapeShellArg;

  lines = make: set: builtins.concatStringsSep "\n" (lib.mapAttrsToList make set);

  toml = pkgs.formats.toml { };

  # In the form that anna-add-check writes, by which Anna knows its kind.
  readyMade =
    check:
    builtins.concatStringsSep "\n" (
      map (name: "# needs: ${name}") check.needs
      ++ lib.optional (check.every != null) "# every: ${check.every}"
      ++ [ ''exec "''${ANNA_CHECKS:-${cfg.package}/lib/checks}/${check.kind}" ${toString (map escapeShellArg check.args)}'' ]
    );

  scriptFile =
    script:
    if builtins.isString script then
      pkgs.writeText "anna-script" (lib.optionalString (!lib.hasPrefix "#!" script) "#!${pkgs.runtimeShell}\n" + script)
    else if script ? kind then
      scriptFile (readyMade script)
    else
      script;
  scripts = folder: lines (name: script: "install -m 555 ${scriptFile script} ${folder}/${escapeShellArg name}");
in
pkgs.runCommand "anna-files" { } ''
  mkdir -p $out/{checks,senses,secrets}
  cd $out
  echo ${escapeShellArg cfg.user} > user
  echo ${escapeShellArg (toString (builtins.attrNames units))} > units
  cp ${toml.generate "anna.toml" settings} anna.toml
  ${lib.optionalString (cfg.fixes != { }) "cp ${toml.generate "fixes.toml" cfg.fixes} fixes.toml"}
  HOME=${escapeShellArg home} ANNA_CONFIG=$out/anna.toml ${cfg.package}/bin/anna-install --render $out
  ${scripts "checks" cfg.checks}
  ${scripts "senses" cfg.senses}
  ${lines (name: file: "ln -s ${escapeShellArg (toString file)} secrets/${escapeShellArg name}") secrets}
''
