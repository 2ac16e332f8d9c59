# What is wrong in Anna's own tables. The helper finds the rest in the build, such as a misspelt table.
{ lib }:
settings:
let
  inherit (builtins) typeOf;

  defaults = lib.importTOML ../lib/defaults.toml;
  formats = (lib.importTOML ../lib/formats.toml).format;

  keyFaults =
    table: name: value:
    let
      key = "${table}.${name}";
      default = defaults.${table}.${name};
      fits = format: builtins.all (item: builtins.match format.pattern (toString item) != null) (lib.toList value);
      broken = builtins.filter (format: builtins.elem key format.keys && !fits format) formats;
    in
    if !(defaults.${table} ? ${name}) then
      [ "${key} is not a setting; ${table} has ${toString (builtins.attrNames defaults.${table})}" ]
    else if typeOf value != typeOf default then
      [ "${key} must be of the same type as its default, ${builtins.toJSON default}" ]
    else
      map (format: "${key} must be ${format.wanted}") broken;

  tableFaults = table: values: builtins.concatLists (lib.mapAttrsToList (keyFaults table) values);
in
builtins.concatLists (lib.mapAttrsToList tableFaults (builtins.intersectAttrs defaults settings))
