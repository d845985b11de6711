"""Compares `hunch template` with Jinja2, set up as transformers does, on generated templates."""

import json
import os
import random
import re
import subprocess
import warnings

import pytest
from conftest import HUNCH
from jinja2.sandbox import ImmutableSandboxedEnvironment

CASES = int(os.environ.get("HUNCH_TEMPLATE_CASES", 1200))
SEED = int(os.environ.get("HUNCH_TEMPLATE_SEED", 1))
BATCH = 200
DIVIDER = "\x01"

CONTEXT = {
    "s": " Straße\u00a0<b> ǆ 'x'\n\nΟΔΟΣ ",
    "n": 7,
    "xs": [3, 1, 2, 1],
    "d": {"b": 1, "items": [1.5, None], "A": {"k": "é"}},
    "rows": [{"k": "b", "v": 2}, {"k": "A", "v": 1}, {"k": "a", "v": 2, "w": True}],
}

# A capital letter after $ stands for any of that rule's choices. The choices without one end the recursion.
RULES = {
    "I": "0 ¦ 1 ¦ 2 ¦ 3 ¦ (-1) ¦ (-4) ¦ 12 ¦ n ¦ 0x1f ¦ ($I + $I) ¦ ($I - $I) ¦ ($I // $I) ¦ ($I % $I) ¦ ($I|abs)"
    " ¦ ($L|length) ¦ ($S|length) ¦ ($S|int) ¦ ($F|int) ¦ ($S|wordcount) ¦ $S.find($S) ¦ $S.rfind($S, $I)"
    " ¦ $S.count($S) ¦ $S.find($S, $I, $I) ¦ ($L|sum) ¦ xs.index($I) ¦ xs.count($I) ¦ (rows|sum(attribute='v'))"
    " ¦ ($I|round(-1)) ¦ ($S|int(5, 16))",
    "F": "0.5 ¦ 2.5 ¦ (-1.25) ¦ 1e-5 ¦ 1e16 ¦ 1234.5678 ¦ ($I / $I) ¦ ($F * $I) ¦ ($F // $F) ¦ ($F % $I) ¦ ($S|float)"
    " ¦ ($F|round) ¦ ($F|round(2)) ¦ ($F|round(1, 'floor')) ¦ ($F|round(0, 'ceil')) ¦ ($F|abs) ¦ (-$F) ¦ ($F ** 2)",
    "S": "'' ¦ 'a' ¦ 'b' ¦ ' ' ¦ 'a,b,,C' ¦ 'one two-Three' ¦ '12' ¦ ' -3.5 ' ¦ '<&\"' ¦ 'x\\ny\\r\\n' ¦ 'İé😀' ¦ s"
    " ¦ ($S + $S) ¦ ($A ~ $A) ¦ ($S * 2) ¦ $S[$I:] ¦ $S[:$I] ¦ $S[$I:$I:$I] ¦ $S[$I] ¦ ($S|safe) ¦ ($A|e)"
    " ¦ ($S|upper) ¦ ($S|lower) ¦ ($S|title) ¦ ($S|capitalize) ¦ $S.title() ¦ $S.swapcase() ¦ $S.casefold()"
    " ¦ ($S|trim) ¦ $S.strip($S) ¦ $S.rstrip() ¦ ($S|reverse) ¦ ($S|center($I)) ¦ $S.ljust($I, '.') ¦ $S.zfill($I)"
    " ¦ ($S|indent($I, $B, $B)) ¦ ($S|truncate(6, $B, leeway=0)) ¦ ($S|replace($S, $S)) ¦ $S.replace($S, $S, $I)"
    " ¦ ($L|join($S)) ¦ $S.join($S) ¦ ($A|string) ¦ ($A|tojson) ¦ ($A|tojson(true, 1, sort_keys=$B))"
    " ¦ $S.removeprefix($S) ¦ ('%s|%5r|%-4.2s%%' % ($A, $A, $A)) ¦ ('%+05d %#x %.3d'|format($F, $I, $I))"
    " ¦ ('%8.2f %e %g' % ($F, $F, $F)) ¦ ('%(b)s' % d) ¦ '{} {!r} {{'.format($A, $A) ¦ ($S|forceescape)"
    " ¦ '{1:*^9.3} {0:+,} {x:08.2f}'.format($I * 999, $S, x=$F) ¦ '{0[b]:>{1}} {2:.1%}'.format(d, n, $F)"
    " ¦ (('<%s>'|safe) % $S) ¦ (('<{}>'|safe).format($S))",
    "B": "true ¦ false ¦ ($A == $A) ¦ ($I < $F <= $I) ¦ ($S > $S) ¦ ($L < $L) ¦ ($A in $L) ¦ ($S not in $S) ¦ (not $A)"
    " ¦ ($S in $D) ¦ ($A is $T) ¦ ($A is not $T) ¦ ($I is divisibleby $I) ¦ $S.startswith(($S, $S))"
    " ¦ $S.endswith($S, $I, $I) ¦ $S.isalpha() ¦ $S.isdigit() ¦ $S.isspace() ¦ $S.islower()",
    "T": "defined ¦ none ¦ string ¦ number ¦ integer ¦ float ¦ boolean ¦ mapping ¦ sequence ¦ iterable ¦ escaped"
    " ¦ true ¦ callable ¦ upper ¦ sameas none",
    "L": "[] ¦ xs ¦ rows ¦ ['b', 'A', 'a'] ¦ [$A, $A] ¦ ($A,) ¦ ($L + $L) ¦ ($L * 2) ¦ (($L|list)[$I:$I])"
    " ¦ ($G|list) ¦ ($G|list) ¦ ($G|list) ¦ ($S|list) ¦ ($L|sort) ¦ ($L|sort($B, $B)) ¦ (rows|sort(attribute='v,k'))"
    " ¦ ($D|dictsort) ¦ ($D|dictsort($B, reverse=$B)) ¦ (rows|groupby('k', case_sensitive=$B)) ¦ $S.split()"
    " ¦ $S.split($S, $I) ¦ $S.rsplit(none, $I) ¦ $S.rsplit($S, 1) ¦ $S.splitlines($B) ¦ $S.partition($S)"
    " ¦ $S.rpartition($S) ¦ range($I, $I, $I) ¦ $D.items() ¦ $D.keys() ¦ $D.values()",
    "G": "(xs|reverse) ¦ ($L|reverse) ¦ ($L|unique) ¦ ($L|select) ¦ ($L|reject('string')) ¦ ($L|select('gt', $I))"
    " ¦ ($L|map('string')) ¦ ($L|map('default', 1, true)) ¦ (rows|map(attribute='w', default=$A)) ¦ ($D|items)"
    " ¦ (rows|selectattr('v', 'eq', $I)) ¦ (rows|rejectattr('w')) ¦ ($L|batch(2, $A)) ¦ ($L|slice(3, $A))",
    "D": "{} ¦ d ¦ d.A ¦ {$S: $A, 'k': $A} ¦ {$I: 1, 1.0: 2} ¦ dict(z=$A, **d) ¦ dict($D|items) ¦ $D.copy()",
    "A": "none ¦ missing ¦ x ¦ y ¦ 1 ¦ 'a' ¦ $I ¦ $F ¦ $S ¦ $S ¦ $S ¦ $B ¦ $L ¦ $L ¦ $D ¦ ($A if $B) ¦ ($A or $A)"
    " ¦ ($A and $A) ¦ ($A if $A else $A) ¦ ($A|default($A, $B)) ¦ $L[$I] ¦ $D[$S] ¦ $D.k ¦ $D.get($S, $A)"
    " ¦ ($L|first) ¦ ($G|first) ¦ ($L|last) ¦ ($L|min) ¦ ($L|max) ¦ ($D|attr('b'))",
    "O": "index ¦ index0 ¦ revindex ¦ first ¦ last ¦ length ¦ previtem ¦ nextitem ¦ depth ¦ cycle(1, 2) ¦ changed(x)",
    "X": "a ¦ {{ x }} ¦ {{ y }} ¦ {{ ns.v }} ¦  \n  ¦ {{ $A }} ¦ $X$X ¦ $X$X$X ¦ {%$W set x = $A $W%}$X"
    " ¦ {% set x, y = $A, $A %}$X ¦ {% set ns.v = $A %}$X ¦ {%$W if $A $W%}$X{% elif $B %}$X{%$W else %}$X{% endif %}"
    " ¦ {% for x in $L %}$X{{ loop.$O }}{% else %}$X{% endfor $W%} ¦ {#$W note $W#}$X"
    " ¦ {% for x in $L if x != ns.v %}{{ loop.$O }}{% set ns.v = x %}$X{% endfor %}"
    " ¦ {% for y in $L %}$X{% if $B %}{% break %}{% elif $B %}{% continue %}{% endif %}.{% else %}E{% endfor %}"
    " ¦ {% for x in [$L, 1] recursive %}{{ loop.depth }}{{ loop(x) if x is sequence and x is not string }}{% endfor %}"
    " ¦ {% set ns.v = $S %}{% set x = ns.v %}{% set ns.v = ns.v ~ $A + $S + ns.v %}{{ x }}{{ ns.v }}"
    " ¦ {% set y | trim | upper %}$X{% endset %}{{ y }} ¦ {% filter indent(2) %}$X{% endfilter %}"
    " ¦ {% with x = $A, y = x %}$X{% endwith %}$X ¦ {%$W raw %} {{ a }}\n {%$W endraw $W%}$X"
    " ¦ {% macro m(x, z=x) %}$X{{ z }}{% endmacro %}{% set y = $A %}{{ m($A) }}{{ m(z=$A) }}"
    " ¦ {% macro v(x) %}{{ x }}{{ varargs }}{{ kwargs }}{% endmacro %}{{ v(*$L, k=$A) }}"
    " ¦ {% macro c() %}<{{ caller($A) }}>{% endmacro %}{% call(y) c() %}$X{% endcall %}",
    "W": " ¦  ¦ - ¦ +",
}


def expand(rule, depth, generator):
    choices = RULES[rule].split(" ¦ ")
    if depth <= 0:
        choices = [choice for choice in choices if "$" not in choice]
    return re.sub(r"\$([A-Z])", lambda match: expand(match[1], depth - 1, generator), generator.choice(choices))


def reference_environment():
    def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
        return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = tojson
    return environment


def reference_cases(rules):
    """Yields each generated template for which Jinja2 gives text, with that text."""
    environment = reference_environment()
    generator = random.Random(SEED)
    warnings.simplefilter("ignore", SyntaxWarning)  # about the Python that Jinja2 generates
    for _ in range(CASES):
        rule = generator.choice(rules)
        body = expand(rule, generator.randint(1, 3), generator)
        if rule != "X":
            body = "{{ " + body + " }}"
        source = "{% with ns = namespace(v=0), x = 5, y = 'y' %}" + body + "{% endwith %}"
        try:
            yield source, environment.from_string(source).render(CONTEXT)
        except Exception:
            continue


@pytest.fixture
def render(tmp_path):
    template, context = tmp_path / "template.jinja", tmp_path / "context.json"
    context.write_text(json.dumps(CONTEXT))

    def run(source):
        template.write_bytes(source.encode())
        command = [HUNCH, "template", "--chat-template-file", template, "-f", context, "--now", "2026-03-07T09:05:02"]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)

    return run


@pytest.mark.parametrize("rules", ["IFSSSSBLLDA", "X"], ids=["expressions", "statements"])
def test_gives_the_bytes_that_jinja2_gives(render, rules):
    cases = list(reference_cases(rules))
    assert len(cases) > CASES // 2
    differences = []
    for start in range(0, len(cases), BATCH):
        sources, texts = zip(*cases[start : start + BATCH], strict=True)
        if render(DIVIDER.join(sources)).stdout.decode() == DIVIDER.join(texts):
            continue
        results = [render(source) for source in sources]
        outputs = tuple((result.stdout + result.stderr).decode() for result in results)
        assert outputs != texts, "the templates agree one by one, but not when joined"
        differences += [
            f"{source!r} gives {output!r}, not {text!r}"
            for source, output, text in zip(sources, outputs, texts, strict=True)
            if output != text and "overflows 64 bits" not in output  # Python's integers have no limit
        ]
    assert not differences, f"{len(differences)} of {len(cases)} differ:\n" + "\n".join(differences[:20])


def test_the_clock_can_be_set(render):
    assert render("{{ strftime_now('%A %d %B %Y %H:%M:%S') }}").stdout == b"Saturday 07 March 2026 09:05:02"


def test_a_refusal_carries_the_templates_message(render):
    result = render("text{{ raise_exception('No ' ~ n) }}")
    assert result.returncode != 0
    assert (result.stdout, result.stderr) == (b"", b"hunch: No 7\n")


@pytest.mark.parametrize(
    "now", ["2026", "2026-03-07", "2026-03-07T09:05", "2026-02-30T09:05:02", "2026-03-07T09:05:02Z"]
)
def test_now_takes_only_a_whole_time(tmp_path, now):
    (tmp_path / "t").write_text("{{ strftime_now('%F') }}")
    (tmp_path / "c").write_text('{"messages": []}')
    command = [HUNCH, "template", "--chat-template-file", tmp_path / "t", "-f", tmp_path / "c", "--now", now]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "--now takes a time" in result.stderr
