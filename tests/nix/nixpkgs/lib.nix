# The parts of nixpkgs' lib that Anna uses. The module system has no priorities.
let
  inherit (builtins) all attrNames catAttrs concatLists concatMap filter head isAttrs listToAttrs mapAttrs;
  inherit (builtins) stringLength substring;

  show = builtins.concatStringsSep ".";
  isA = kind: value: isAttrs value && value._type or "" == kind;
  holding = concatMap (d: if !isA "if" d then [ d ] else lib.optionals d.condition (holding [ d.content ]));
  # A condition moves down to the leaves, so that it may itself read the configuration.
  pushed = concatMap (d: if isA "if" d then map (mapAttrs (_: lib.mkIf d.condition)) (pushed [ d.content ]) else [ d ]);

  merge =
    path: type: values:
    if all type.check values then
      type.merge path values
    else
      throw "A definition for option `${show path}' is not of its type.";

  resolve =
    path: declared: definitions:
    let
      given = pushed definitions;
      unknown = filter (name: !declared ? ${name}) (concatMap attrNames given);
      default = declared.default or (throw "The option `${show path}' has no value.");
    in
    if isA "option" declared then
      merge path declared.type (if holding definitions == [ ] then [ default ] else holding definitions)
    else if unknown != [ ] then
      throw "The option `${show (path ++ [ (head unknown) ])}' does not exist."
    else
      mapAttrs (name: part: resolve (path ++ [ name ]) part (catAttrs name given)) declared;

  single = check: {
    inherit check;
    merge = path: values: if all (v: v == head values) values then head values else throw "${show path} conflicts.";
  };

  types = {
    bool = single builtins.isBool;
    int = single builtins.isInt;
    float = single builtins.isFloat;
    str = single builtins.isString;
    package = single (value: isAttrs value && value ? outPath);
    path = single (
      value:
      (builtins.isPath value || builtins.isString value || types.package.check value)
      && lib.hasPrefix "/" (toString value)
    );
    strMatching = pattern: single (value: builtins.isString value && builtins.match pattern value != null);
    enum = values: single (value: builtins.elem value values);
    nullOr = types.either (single (value: value == null));
    oneOf = builtins.foldl' types.either (single (_: false));
    either = a: b: {
      check = value: a.check value || b.check value;
      merge = path: values: merge path (if all a.check values then a else b) values;
    };
    lines = {
      check = builtins.isString;
      merge = _: builtins.concatStringsSep "\n";
    };
    listOf = type: {
      check = builtins.isList;
      merge = path: values: map (value: merge path type [ value ]) (concatLists values);
    };
    attrsOf = type: {
      check = isAttrs;
      merge = path: builtins.zipAttrsWith (name: merge (path ++ [ name ]) type);
    };
    submodule = { options }: {
      check = isAttrs;
      merge = path: resolve path options;
    };
  };

  lib = {
    inherit types;
    mkIf = condition: content: { _type = "if"; inherit condition content; };
    mkOption =
      # deadnix: skip
      { type, default ? null, defaultText ? null, example ? null, description ? null }@option:
      option // { _type = "option"; };
    mkEnableOption = description: lib.mkOption { type = types.bool; default = false; example = true; inherit description; };
    literalExpression = text: { inherit text; };

    evalModules =
      { modules, specialArgs }:
      let
        load =
          source:
          let
            value = if builtins.isPath source then import source else source;
            module = if isAttrs value then value else value (specialArgs // { inherit lib config; });
          in
          [ module ] ++ concatMap load (module.imports or [ ]);
        loaded = concatMap load modules;
        options = builtins.foldl' lib.recursiveUpdate { } (catAttrs "options" loaded);
        config = resolve [ ] options (map (m: m.config or (removeAttrs m [ "options" "imports" ])) loaded);
      in
      { inherit config options; };

    platforms.linux = [ "x86_64-linux" "aarch64-linux" ];
    importTOML = file: fromTOML (builtins.readFile file);
    makeBinPath = packages: builtins.concatStringsSep ":" (map (package: "${package}/bin") packages);
    escapeShellArg = text: "'${builtins.replaceStrings [ "'" ] [ "'\\''" ] (toString text)}'";
    hasPrefix = prefix: text: substring 0 (stringLength prefix) text == prefix;
    optionalString = condition: text: if condition then text else "";
    optionals = condition: list: if condition then list else [ ];
    optional = condition: value: lib.optionals condition [ value ];
    toList = value: if builtins.isList value then value else [ value ];
    nameValuePair = name: value: { inherit name value; };
    genAttrs = names: make: listToAttrs (map (name: lib.nameValuePair name (make name)) names);
    mapAttrsToList = make: set: builtins.attrValues (mapAttrs make set);
    mapAttrs' = make: set: listToAttrs (lib.mapAttrsToList make set);
    concatMapAttrs = make: set: builtins.foldl' (a: b: a // b) { } (lib.mapAttrsToList make set);
    filterAttrs = keep: set: removeAttrs set (filter (name: !keep name set.${name}) (attrNames set));
    recursiveUpdate =
      a: b: a // mapAttrs (name: new: if isAttrs new && isAttrs (a.${name} or null) then lib.recursiveUpdate a.${name} new else new) b;
  };
in
lib
