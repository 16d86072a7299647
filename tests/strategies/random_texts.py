"""Seeded strategy texts: well formed with odd values, mutated, and pasted from elsewhere."""

import keyword
import re

from random_cases import random_slots

from cpp_ext import _kernel
from forven_core.strategies.functions import FUNCTIONS, INPUTS, OUTSIDE_FUNCTIONS

NUMBERS = [
    *(
        "0",
        "1",
        "2",
        "14",
        "0.5",
        "-1",
        "-0.0",
        "2000",
        "100000",
        "1_0",
        "0x10",
        "0o7",
        "1.",
        ".5e1",
        "1e308",
    ),
    *("5e-324", "1e999", "9" * 308, "9" * 5000, "0." + "3" * 900, "1j", "True", "False", "None", "..."),
]
TEXTS = [
    '"B"',
    '"4h"',
    '"1w"',
    '"999999999w"',
    '"0d"',
    '""',
    '"close"',
    '"\\ud800"',
    '"\\x1b[2J"',
    "b'B'",
    "f'{1}'",
]
NAMES = [
    "a",
    "b",
    "né",
    "sma",
    "inf",
    "\uff49\uff46",
    "\uff34rue",
    "\uff43lose",
    "x" * 3000,
    "funding",
    *_kernel.SLOTS,
]
CHARACTERS = [
    *"()[]{},:;'\"\\#@~%!=`$?\t\f\v\r\n\0\x1b\x7f\x85\xa0\xad\xd7\u0301\u0663\u200b\u2013\u2018\u2019\u201c\u201d",
    *"\u2028\u202e\u2212\u2265\u3000\ud800\ufeff\uff08\uffff\U0001f680",
    *(
        '"""',
        "\\\n",
        "\n  ",
        "**",
        ":=",
        "f'",
        "f'{'\x1b'}'",
        "f\"{'\x1b'}\"",
        "# coding: utf-16\n",
        "```",
        "\\N{",
    ),
]
WORDS = [*NUMBERS, *TEXTS, *NAMES, *CHARACTERS, *FUNCTIONS, *OUTSIDE_FUNCTIONS, *keyword.kwlist]


def expression(rng, names, depth):
    def inner():
        return expression(rng, names, depth - 1)

    if depth <= 0:
        return rng.choice(
            rng.choices([INPUTS, names or INPUTS, NUMBERS[:5], NUMBERS, TEXTS], [9, 6, 6, 2, 0.3])[0]
        )
    match rng.randrange(7):
        case 0 | 1:
            return f"({inner()} {rng.choice([*'+-*/%<>', '**', '==', '!=', '<='])} {inner()})"
        case 2:
            return (
                f"({inner()} if {inner()} > 0 {rng.choice(['and', 'or not'])} open < close else -{inner()})"
            )
        case 3:
            name = rng.choice(list(OUTSIDE_FUNCTIONS))
            return f"higher({rng.choice(TEXTS[:5])}, {inner()})" if name == "higher" else f"{name}('B')"
    row = rng.choice(list(FUNCTIONS.values()))
    arguments = [
        inner() + " > 0" * (each == "condition")
        if each in ("x", "y", "lower", "upper", "condition")
        else rng.choice(NUMBERS[1:4] * 20 + NUMBERS)
        for each in re.findall(r"[(,] ?([a-z]+)", row.signature)
    ]
    return f"{row.name}({', '.join(arguments)})"


def well_formed(rng):
    lines, names = [], []
    for name in rng.sample(NAMES, rng.randrange(3)):
        lines.append(
            f"{name} = {rng.choice(TEXTS) if name == 'hedge' else expression(rng, names, rng.randrange(3))}"
        )
        names.append(name)
    lines.append(f"long_entry = {expression(rng, names, 3)} > {' + '.join(names) or 0}")
    return rng.choice(["\n", "\n", "\r\n", "\r", ";"]).join(lines)


def weights(rng):
    lines = [f"weight = {expression(rng, [], 3)}", f"eligible = {expression(rng, [], 2)} > 1"][
        : rng.choice([1, 2])
    ]
    for slot in rng.sample(
        ["rebalance_bars", "buffer", "target_volatility", "max_leverage"], rng.randrange(3)
    ):
        lines.append(f"{slot} = {rng.choice(NUMBERS[:5] * 9 + NUMBERS)}")
    return "\n".join(rng.sample(lines, len(lines)))


def mutated(rng):
    text = '"""Why it works."""\nspan = 12  # bars\n' + "".join(
        f"{a} = {b}\n" for a, b in random_slots(rng).items()
    )
    tokens = re.findall(r'"""|[\w.]+|\s+|.', text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = int(len(tokens) * rng.random() ** 3)
        spare = rng.choice([tokens, WORDS, CHARACTERS])
        tokens[at : at + rng.randrange(2)] = rng.choices(spare, k=rng.randrange(2)) * rng.choice(
            [1] * 9 + [90]
        )
    return "".join(tokens)


def soup(rng):
    return rng.choice(["", "long_entry = "]) + rng.choice(["", " "]).join(
        rng.choices(WORDS, k=rng.randrange(6))
    )
