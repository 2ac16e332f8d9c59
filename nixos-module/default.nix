{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (builtins) all attrNames mapAttrs;
  inherit (lib) filterAttrs mapAttrsToList optional;

  cfg = config.services.anna;
  inherit (config.users.users.${cfg.user}) home;

  settings = lib.recursiveUpdate {
    anna = {
      inherit (cfg) user;
      timezone = if config.time.timeZone == null then "UTC" else config.time.timeZone;
    };
  } cfg.settings;

  # Every setting by its dotted key, defaults included.
  setting = lib.concatMapAttrs (
    table: lib.mapAttrs' (key: lib.nameValuePair "${table}.${key}")
  ) (lib.recursiveUpdate (lib.importTOML ../lib/defaults.toml) settings);

  channels = setting."bot.transport" == "channels";
  programs =
    [ cfg.package pkgs.screen ]
    ++ optional (cfg.claudePackage != null) cfg.claudePackage
    ++ optional channels pkgs.bun
    ++ cfg.extraPackages;

  expand =
    let
      words = setting // { root = cfg.package; };
    in
    builtins.replaceStrings (map (key: "\${${key}}") (attrNames words)) (mapAttrsToList (_: toString) words);

  wanted =
    _: unit:
    all (key: setting.${key} == unit.when.${key}) (attrNames (unit.when or { }))
    && all (key: setting.${key} != unit.unless.${key}) (attrNames (unit.unless or { }))
    && (cfg.claudePackage != null || !builtins.elem "claude" (unit.needs or [ ]));

  units = lib.mapAttrs' (name: lib.nameValuePair (expand name)) (
    filterAttrs wanted (lib.importTOML ../lib/units.toml)
  );

  secrets = filterAttrs (_: file: file != null) {
    "telegram-${toString setting."bot.instance"}" = cfg.secrets.telegram;
    claude-oauth = cfg.secrets.claude;
    ntfy-url = cfg.secrets.ntfyUrl;
    ntfy-inbound = cfg.secrets.ntfyInbound;
    inherit (cfg.secrets) ntfy restic;
  };

  files = import ./files.nix { inherit lib pkgs cfg home settings secrets units; };

  # NixOS gives its user units to every user, and replaces their PATH.
  confined.ConditionUser = cfg.user;
  path = [ "/run/wrappers" ] ++ programs ++ [
    pkgs.bash
    "/etc/profiles/per-user/${cfg.user}"
    "/run/current-system/sw"
  ];

  service =
    _: unit:
    let
      keys = mapAttrs (_: expand) (unit.unit or { });
      restartable = unit.service ? Restart && !(unit.live or false);
    in
    {
      inherit (unit) description;
      inherit path;
      wantedBy = optional (!unit ? timer) "default.target";
      wants = [ "anna-install.service" ] ++ optional (keys ? Wants) keys.Wants;
      after = [ "anna-install.service" ] ++ optional (keys ? After) keys.After;
      unitConfig = removeAttrs keys [ "Wants" "After" ] // confined;
      serviceConfig = mapAttrs (_: expand) unit.service;
      restartIfChanged = restartable;
      restartTriggers = optional restartable files;
    };

  timer = _: unit: {
    inherit (unit) description;
    wantedBy = [ "timers.target" ];
    unitConfig = confined;
    timerConfig = mapAttrs (_: expand) unit.timer;
  };

  # It runs before every job, since only recent releases of NixOS restart a user's units on a switch.
  install = {
    description = "Anna's record, and the links to her settings";
    inherit path;
    wantedBy = [ "default.target" ];
    unitConfig = confined // { StartLimitIntervalSec = "0"; };
    serviceConfig = {
      Type = "oneshot";
      ExecStart = "${cfg.package}/bin/anna-install";
      TimeoutStartSec = "2min";
    };
  };

  settingFaults = import ./faults.nix { inherit lib; } cfg.settings;
  firewalled =
    config.networking.nftables.enable
    || config.networking.firewall.enable && config.networking.firewall.backend or "iptables" == "iptables";
  oldestClaude = (lib.importTOML ../lib/versions.toml).claude.oldest;
  claudeVersion = cfg.claudePackage.version or oldestClaude;
  faults =
    map (fault: "settings.${fault}") settingFaults
    ++ optional (
      builtins.compareVersions claudeVersion oldestClaude < 0
    ) "claudePackage is Claude Code ${claudeVersion}, and Anna needs ${oldestClaude} or newer; docs/nixos.md shows how to take one"
    ++ optional (
      setting."relay.brain_port" == setting."relay.bot_port"
    ) "settings.relay.brain_port must differ from relay.bot_port"
    ++ mapAttrsToList (name: _: "secrets.${name} is in the Nix store, which everyone can read") (
      filterAttrs (_: file: lib.hasPrefix "${builtins.storeDir}/" (toString file)) cfg.secrets
    )
    ++ builtins.concatMap (
      kind:
      map (name: "${kind}.${name} must be named with letters, digits, - and _") (
        builtins.filter (name: builtins.match "[A-Za-z0-9][A-Za-z0-9_-]*" name == null) (attrNames cfg.${kind})
      )
    ) [ "checks" "senses" ]
    ++ optional (
      settingFaults == [ ] && channels && setting."relay.enabled" && !firewalled
    ) "settings.relay.enabled needs networking.firewall.enable with channels, to close its ports to other users";
in
{
  imports = [ ./options.nix ];

  config = lib.mkIf cfg.enable {
    assertions = map (fault: {
      assertion = false;
      message = "services.anna.${fault}";
    }) faults;

    users.users.${cfg.user} = {
      linger = true;
      packages = programs;
    };

    environment.etc."xdg/anna".source = files;

    systemd = {
      packages = [ files ]; # the timers' drop-ins for the day on which the clocks go forward
      user = {
        services = mapAttrs service units // { anna-install = install; };
        timers = mapAttrs timer (filterAttrs (_: unit: unit ? timer) units);
      };
    };

    networking = lib.mkIf channels (
      import ./firewall.nix {
        inherit lib;
        inherit (cfg) user;
        ports = [ setting."relay.brain_port" setting."relay.bot_port" ];
        nftables = config.networking.nftables.enable;
      }
    );
  };
}
