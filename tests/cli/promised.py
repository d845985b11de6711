"""Which lines of surface.py are promised: those whose names the user docs show."""

import re

from conftest import ROOT

PAGES = [path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if path.name != "architecture.md"]


def code_in(pages):
    """Fenced blocks, indented blocks and spans."""
    return "\n".join(code for page in pages for code in re.findall(r"(?s:```.*?```)|(?m:^    .*)|`[^`]+`", page))


CODE = code_in(PAGES)


def command_line(lines):
    words = set(re.findall(r"[\w-]+", CODE.replace("[no-]", "") + CODE.replace("[no-]", "no-")))
    # The help lists a spelling such as -ngl under its long flag.
    for flag, spellings in re.findall(r'\{"(--\S+)", "(-.*)"\}', (ROOT / "src/cli/flags/common.cc").read_text()):
        if words & set(spellings.split()):
            words.add(flag)
    for line in lines:
        kind, *rest = line.removesuffix(" VALUE").split()
        name = re.findall(r"\w+", line.rpartition(".")[2])[0] if kind == "output" else rest[-1]
        if name in words or name.startswith("LLAMA_ARG_"):  # the docs name these as a family
            yield line


def cpp(declarations):
    code = code_in(page for page in PAGES if "```cpp" in page)
    code += "".join(path.read_text() for path in ROOT.glob("examples/*.cc"))
    code = re.sub(r"\w+\.h\b", "", code)
    words = set(re.findall(r"\w+", code + " ".join(re.findall(r"\w+::\w+", CODE))))
    top_words = words | set(re.findall(r"`(\w+)`", CODE))

    def is_shown(each, types):
        if "Parts" in each.text:  # internal
            return False
        if each.owner == "hunch":
            return each.name in top_words
        return each.name in words | {each.owner.split("::")[-1]} and set(each.owner.split("::")[1:]) <= types

    # A type also counts if a shown declaration has it, since an example may call it `auto`.
    first = [each for each in declarations if is_shown(each, words)]
    types = words | {word for each in first for word in re.findall(r"\w+", each.text)}
    return [each for each in declarations if is_shown(each, types)]


def python(lines):
    code = code_in(page for page in PAGES if "import hunch" in page)
    words = set(re.findall(r"\w+", code)) | {"__init__", "self", "options"}
    for line in lines:
        owner, *names = re.findall(r"\w+", line.split()[1])
        # The docs show the members of results and of the options, without always naming their class.
        is_called = "__init__" not in names or f"{owner}(" in code
        if set(names or [owner]) <= words and is_called:
            yield line
