"""Writes a genome out as a strategy, with its numbers as named parameters and its rule put into words."""

import ast
import textwrap
from collections import Counter

from evolution.entries.genes import Clause
from evolution.entries.genome import EXIT_AT, lead
from evolution.population import Genome


def source(genome: Genome) -> str:
    """In the language's standard layout."""
    root, sides, *risk, leave = genome[: EXIT_AT + 1]
    entry_at = genome.searchSubtree(EXIT_AT).stop
    names, parameters = _name_parameters(genome, entry_at)

    lines, sentences = [gene.lines.format_map(names[at]) for at, gene in ((0, root), (EXIT_AT, leave))], []
    for side, (name, verb) in enumerate((("long", "Buys"), ("short", "Sells short"))):
        if sides.family not in (name, "both"):
            continue
        entry, when = _condition(genome, entry_at, side, names)
        if root.guard:
            entry, when = f"({entry}) and {root.guard.text(side)}", f"{root.guard.words[side]} and {when}"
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
        held = leave.words.format(until, **_quoted(names[EXIT_AT]))
        sentences.append(f"{verb} when {when}, and holds {held}.")

    lines += [f"{gene.slot} = {gene.template.format_map(names[at])}" for at, gene in _setting_slots(genome)]
    if extras := [gene.words.format() for gene in (root, *risk) if gene.words]:
        sentences.append(f"Uses {' and '.join(extras)}.")
    hypothesis = textwrap.fill(" ".join(sentences), 96, break_on_hyphens=False)
    return ast.unparse(ast.parse("\n".join([repr(hypothesis), *parameters, *lines]))) + "\n"


def _quoted(names: dict[str, str]) -> dict[str, str]:
    """Words name parameters, not their values, and so stay true when the parameters are tuned."""
    return {hole: f"`{name}`" for hole, name in names.items()}


def _setting_slots(genome: Genome) -> list[tuple[int, Genome]]:
    return [(at, genome[at]) for at in (EXIT_AT, 3, 4, 2) if genome[at].slot]


def _name_parameters(genome: Genome, entry_at: int) -> tuple[dict[int, dict[str, str]], list[str]]:
    """For each place in the genome, the name of each of its numbers; and the lines that set them."""
    used: Counter[str] = Counter()
    names: dict[int, dict[str, str]] = {}
    lines = []
    for at in (*range(entry_at, len(genome)), *range(EXIT_AT, entry_at), *range(EXIT_AT)):
        names[at] = {}
        for hole, number in genome[at].numbers.items():
            stem = f"exit_{hole}" if EXIT_AT < at < entry_at else hole
            used[stem] += 1
            name = names[at][hole] = stem if used[stem] == 1 else f"{stem}_{used[stem]}"
            lines.append(f"{name} = {number}")
    return names, lines


def _condition(genome: Genome, at: int, side: int, names: dict[int, dict[str, str]]) -> tuple[str, str]:
    """The subtree at `at`, as an expression and in words."""
    gene = genome[at]
    if isinstance(gene, Clause):
        return gene.text(side).format_map(names[at]), gene.words[side].format_map(_quoted(names[at]))
    children = [at + 1] if gene.arity == 1 else [at + 1, genome.searchSubtree(at + 1).stop]
    texts, words = zip(*(_condition(genome, child, side, names) for child in children), strict=True)
    text = gene.template.format(*(f"({each})" for each in texts), **names[at])
    return text, gene.words.format(*words, **_quoted(names[at]))
