{ lib, pkgs, ... }:
let
  inherit (lib) literalExpression mkOption types;

  toml = pkgs.formats.toml { };
  script = types.either types.path types.lines;

  readyMade = types.submodule {
    options = {
      kind = mkOption {
        type = types.enum (builtins.attrNames (builtins.readDir ../lib/checks));
        example = "url";
        description = "Which ready-made check to run. `anna-add-check` lists them.";
      };
      args = mkOption {
        type = types.listOf types.str;
        default = [ ];
        example = [ "https://nas.lan" ];
        description = "Its arguments.";
      };
      needs = mkOption {
        type = types.listOf (types.strMatching "[A-Za-z0-9][A-Za-z0-9_-]*");
        default = [ ];
        example = [ "proxy" ];
        description = "The checks that it depends on. When one of those fails, this one is told as its effect.";
      };
      every = mkOption {
        type = types.nullOr (types.strMatching "[1-9][0-9]* ?(m|min|h|d)");
        default = null;
        example = "5min";
        description = "How often it runs, in place of the default for its kind.";
      };
    };
  };

  secret =
    what: name:
    mkOption {
      type = types.nullOr types.path;
      default = null;
      example = "/run/secrets/${name}";
      description = "A file outside the Nix store, readable by Anna's user, that holds ${what}.";
    };
in
{
  options.services.anna = {
    enable = lib.mkEnableOption "Anna, an always-on assistant built on Claude Code";

    user = mkOption {
      type = types.str;
      example = "sam";
      description = "The existing account that Anna runs as, and in whose home she keeps her memory.";
    };

    package = mkOption {
      type = types.package;
      default = pkgs.callPackage ./package.nix { };
      defaultText = literalExpression "pkgs.callPackage ./package.nix { }";
      example = literalExpression "anna.packages.x86_64-linux.default";
      description = "Anna herself.";
    };

    claudePackage = mkOption {
      type = types.nullOr types.package;
      default = pkgs.claude-code;
      defaultText = literalExpression "pkgs.claude-code";
      example = null;
      description = "Claude Code, which is unfree. With null, the units that need it are left out.";
    };

    extraPackages = mkOption {
      type = types.listOf types.package;
      default = [ ];
      example = literalExpression "[ pkgs.jq pkgs.smartmontools ]";
      description = "More programs for the brain, the checks and the senses.";
    };

    settings = mkOption {
      type = types.attrsOf (types.attrsOf toml.type);
      default = { };
      example = {
        anna.user = "Sam";
        runs.morning = "05:30";
      };
      description = ''
        The contents of anna.toml, which everyone on the machine can read. `anna.user` defaults to the
        account's name and `anna.timezone` to `time.timeZone`.
      '';
    };

    checks = mkOption {
      type = types.attrsOf (types.either script readyMade);
      default = { };
      example = {
        nas = {
          kind = "url";
          args = [ "https://nas.lan" ];
        };
        mail = "test -s /var/mail/root && echo '⚠ mail: root has some' || echo 'OK mail: none'";
      };
      description = "Checks by name: a script's text, a script file, or a ready-made check.";
    };

    senses = mkOption {
      type = types.attrsOf script;
      default = { };
      example = literalExpression "{ battery = ./battery.sh; }";
      description = "Senses by name: a script's text, or a script file.";
    };

    fixes = mkOption {
      type = types.attrsOf (types.attrsOf toml.type);
      default = { };
      example.restart-tunnel = {
        check = "vpn";
        title = "restart the tunnel";
        run = [ "systemctl" "restart" "wg-quick@wg0" ];
        ssh = "router";
      };
      description = "The contents of fixes.toml: your own fixes, by name, which Anna may offer for a fault.";
    };

    secrets = {
      telegram = secret "the bot's token" "anna-telegram";
      claude = secret "the token that `claude setup-token` prints" "anna-claude";
      ntfy = secret "a token that may publish to the ntfy topic" "anna-ntfy";
      ntfyUrl = secret "the ntfy topic's whole address, which is as good as a password" "anna-ntfy-url";
      ntfyInbound = secret "the address of the ntfy topic that other machines report to" "anna-ntfy-inbound";
      restic = secret "the backup's password" "anna-restic";
    };
  };
}
