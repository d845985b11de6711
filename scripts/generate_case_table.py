#!/usr/bin/env python3
"""Prints src/text/jinja/case_table.inc from the case mappings of the Python that runs it."""

import sys
import textwrap
import unicodedata
from collections.abc import Callable


def rules(change: Callable[[str], str], default: Callable[[str], str]) -> list[list[int]]:
    """Lists where `change` differs from `default`, as the fields of Rule in casing.cc."""
    found: list[list[int]] = []
    for code_point in range(sys.maxunicode + 1):
        if change(chr(code_point)) == default(chr(code_point)):
            continue
        result = [ord(each) for each in change(chr(code_point))]
        if found:
            first, last, stride, head, *tail = found[-1]
            gap = code_point - last
            if result == [head + code_point - first, *tail] and (gap == stride or (gap == 2 and first == last)):
                found[-1][1:3] = code_point, gap
                continue
        found.append([code_point, code_point, 1, *result])
    return found


def main() -> None:
    print(f"// Written by scripts/generate_case_table.py from Unicode {unicodedata.unidata_version}.")
    tables = {
        "kLower": rules(str.lower, str),
        "kUpper": rules(str.upper, str),
        "kTitleWhereNotUpper": rules(str.title, str.upper),
        "kFoldedWhereNotLower": rules(str.casefold, str.lower),
    }
    for name, table in tables.items():
        body = " ".join("{" + ",".join(map(str, rule)) + "}," for rule in table)
        print(f"constexpr Rule {name}[] = {{\n{textwrap.fill(body, 120)}\n}};")


if __name__ == "__main__":
    main()
