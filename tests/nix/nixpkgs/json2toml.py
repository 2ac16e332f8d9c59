"""Print the JSON object in the variable VALUE as TOML, with a heading for each of its tables."""

import json
import os


def inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(pairs(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def pairs(table):
    return [f"{inline(key)} = {inline(value)}" for key, value in table.items()]


for name, table in json.loads(os.environ["VALUE"]).items():
    print(f"[{inline(name)}]", *pairs(table), sep="\n")
