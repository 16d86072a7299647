"""Writes a genome out as a strategy, with its numbers as named parameters and its rule put into words."""

import ast
import textwrap
from collections import Counter
from collections.abc import Sequence

from evolution.entries.genes import Clause, Gene
from evolution.entries.genome import EXIT_AT, lead
from evolution.population import Genome

Names = dict[int, dict[str, str]]  # for each place in a genome, what fills each of its holes

_SIDES = (("long", "Buys"), ("short", "Sells short"))
# A term's position. On both sides, the later signal decides.
_POSITIONS = {
    "long": "within({long}, {hold})",
    "short": "-within({short}, {hold})",
    "both": "within({long} or {short}, {hold}) * sign(bars_since({short}) - bars_since({long}))",
}
_BUFFER = 0.3  # so that a blend does not trade each time that its size drifts


def source(genome: Genome) -> str:
    """In the language's standard layout."""
    root, sides, *risk, leave = genome[: EXIT_AT + 1]
    names, parameters = _name_parameters(genome)

    lines, sentences = [gene.lines.format_map(names[at]) for at, gene in ((0, root), (EXIT_AT, leave))], []
    for side, (name, verb) in enumerate(_SIDES):
        if sides.family not in (name, "both"):
            continue
        entry, when = _entry(genome, side, names)
        if leave.lines:
            lines.append(f"{name}_exit = not ({entry})")
            sentences.append(f"Rests {('a bid below', 'an ask above')[side]} the price while {when}.")
            continue
        lines.append(f"{name}_entry = {entry}")
        until = ""
        if leave.arity:
            text, until = _condition(genome, EXIT_AT + 1, side, names)
        elif leave.template:
            text = leave.template.format(f"{name}_entry", **names[EXIT_AT])
        elif (clause := lead(genome)) and clause.release:
            text = clause.release.text(side).format_map(names[genome.index(clause)])
        else:
            text = f"not {name}_entry"
        if not leave.slot:
            lines.append(f"{name}_exit = {text}")
        held = leave.words.format(until, **_in_words(leave))
        sentences.append(f"{verb} when {when}, and holds {held}.")

    lines += [f"{gene.slot} = {gene.template.format_map(names[at])}" for at, gene in _setting_slots(genome)]
    if extras := [gene.words.format() for gene in (root, *risk) if gene.words]:
        sentences.append(f"Uses {' and '.join(extras)}.")
    return _laid_out([" ".join(sentences)], [*parameters, *lines])


def blend_source(terms: Sequence[Genome], weights: Sequence[float]) -> str:
    """One weight rule. `terms` are from `genome.as_terms`, and their weights sum to 1.

    Its only parameters are the weights, so that walk-forward refits those.
    """
    size = terms[0][2]
    paragraphs, lines, parts = [f"A blend of {len(terms)} terms, netted into one position."], [], []
    for number, (genome, weight) in enumerate(zip(terms, weights, strict=True), 1):
        sides, leave = genome[1].family, genome[EXIT_AT]
        first = next(gene for gene in genome if isinstance(gene, Clause))
        term = f"{first.indicator}_{number}"
        names = {at: gene.numbers for at, gene in enumerate(genome)}
        entries = {
            name: _entry(genome, side, names)
            for side, (name, _) in enumerate(_SIDES)
            if sides in (name, "both")
        }
        actions = [f"{verb.lower()} when {entries[name][1]}" for name, verb in _SIDES if name in entries]
        position = _POSITIONS[sides].format(long=f"{term}_long", short=f"{term}_short", **names[EXIT_AT])
        lines += [f"{term}_{name} = {entry}" for name, (entry, _) in entries.items()]
        lines += [f"{term} = {position}", f"{term}_weight = {weight:.2g}"]
        parts.append(f"{term}_weight * {term}")
        held = leave.words.format(**_in_words(leave))
        paragraphs.append(f"`{term}` {', and '.join(actions)}. It holds {held}.")
    lines += [
        f"weight = ({' + '.join(parts)}) * {size.template.format_map(size.numbers)}",
        f"buffer = {_BUFFER}",
        "max_leverage = 1",
    ]
    return _laid_out([*paragraphs, f"Uses {size.words}."], lines)


def _laid_out(paragraphs: Sequence[str], lines: Sequence[str]) -> str:
    hypothesis = "\n".join(textwrap.fill(each, 96, break_on_hyphens=False) for each in paragraphs)
    return ast.unparse(ast.parse("\n".join([repr(hypothesis), *lines]))) + "\n"


def _entry(genome: Genome, side: int, names: Names) -> tuple[str, str]:
    entry, when = _condition(genome, genome.searchSubtree(EXIT_AT).stop, side, names)
    if guard := genome[0].guard:
        return f"({entry}) and {guard.text(side)}", f"{guard.words[side]} and {when}"
    return entry, when


def _in_words(gene: Gene) -> dict[str, str]:
    """Lengths are rough, so that they stay true when they are tuned."""
    unit = gene.unit if isinstance(gene, Clause) else "bar"
    return {
        hole: f"one {unit}" if number == "1" else f"about {number} {unit}s"
        for hole, number in gene.numbers.items()
    }


def _setting_slots(genome: Genome) -> list[tuple[int, Genome]]:
    return [(at, genome[at]) for at in (EXIT_AT, 3, 4, 2) if genome[at].slot]


def _name_parameters(genome: Genome) -> tuple[Names, list[str]]:
    """The names of its numbers, and the lines that set them."""
    used, entry_at = Counter[str](), genome.searchSubtree(EXIT_AT).stop
    names: Names = {}
    lines = []
    for at in (*range(entry_at, len(genome)), *range(EXIT_AT, entry_at), *range(EXIT_AT)):
        names[at] = {}
        for hole, number in genome[at].numbers.items():
            stem = f"exit_{hole}" if EXIT_AT < at < entry_at else hole
            used[stem] += 1
            name = names[at][hole] = stem if used[stem] == 1 else f"{stem}_{used[stem]}"
            lines.append(f"{name} = {number}")
    return names, lines


def _condition(genome: Genome, at: int, side: int, names: Names) -> tuple[str, str]:
    """The subtree at `at`, as an expression and in words."""
    gene = genome[at]
    if isinstance(gene, Clause):
        text, threshold = gene.text(side), names[at].get("threshold", "")
        if threshold.startswith("-"):  # a number written in place, which would have two minus signs
            text = text.replace("-{threshold}", threshold[1:])
        return text.format_map(names[at]), gene.words[side].format_map(_in_words(gene))
    children = [at + 1] if gene.arity == 1 else [at + 1, genome.searchSubtree(at + 1).stop]
    texts, words = zip(*(_condition(genome, child, side, names) for child in children), strict=True)
    text = gene.template.format(*(f"({each})" for each in texts), **names[at])
    return text, gene.words.format(*words, **_in_words(gene))
