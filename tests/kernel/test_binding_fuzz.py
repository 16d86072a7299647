"""Whatever Python hands the kernel, it answers or raises ValueError or TypeError."""

import random
import struct
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from random_cases import random_market, random_strategy
from random_instruments import KINDS, case_of

from cpp_ext import _kernel
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.code import constant, input_key, instruction, read_input, store
from forven_core.strategies.inputs import input_columns
from forven_core.strategies.language import parse

BARS = random_market(1, 200).bars
COLUMNS = input_columns(BARS)
KEYS = [input_key(name) for name in COLUMNS]
ROWS = np.column_stack(list(COLUMNS.values()))
PRICES = (BARS.open, BARS.high, BARS.low, BARS.close)
PROGRAM = parse("long_entry = close > sma(close, 5)\nstop_loss = atr(3)\nmax_bars = 4").program
ODD_NUMBERS = (
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    8.0,
    9.0,
    5e-324,
    1e15,
    1e19,
    1e308,
    -1e308,
    np.inf,
    -np.inf,
    np.nan,
)
ODD_WINDOWS = (0, 1, 2, 63, 64, 65, 199, 200, 201, 2000, 100_000, 100_001, 2**31, 2**32 - 1)


NO_FUNDING = np.empty((0, 3))
PLAIN = (NO_FUNDING, False, None)
CHANCES = tuple(price / (price + 200) for price in PRICES)
ENTRY_SLOTS = [slot for slot in _kernel.SLOTS[: _kernel.SLOTS.index("weight")] if slot != "hedge"]
HEDGE = read_input("close").instructions + store("hedge")


@pytest.fixture(autouse=True)
def _vectors_again():
    yield
    _kernel.allow_vectors(True)


def simulator_of(stamps=BARS.timestamp, prices=PRICES, columns=COLUMNS, terms=PLAIN):
    simulator = _kernel.Simulator(stamps, *prices, 365.0, 0, _kernel.Terms(*terms))
    for name, column in columns.items():
        simulator.provide(input_key(name), column)
    return simulator


def outcome(simulator, program):
    """A program that is accepted must also give the same result on every path."""
    _kernel.allow_vectors(len(program) % 32 == 0)  # so that the sanitizers see both sets of instructions
    try:
        fast = simulator.run(program, 0, len(BARS), (0.001, 0.001, 0), True, False)
    except ValueError:
        return "refused"
    slow = simulator.run(program, 0, len(BARS), (0.001, 0.001, 0), False, False)
    assert fast["trades"].tobytes() == slow["trades"].tobytes()
    assert np.all(fast["equity"] >= 0)
    assert simulator.score([program], 0, len(BARS), (0.001, 0.001, 0), True, False)[0]["trades"] == len(
        fast["trades"]
    )
    assert _kernel.Stream(program, KEYS).feed(ROWS).shape == (len(BARS), len(_kernel.SLOTS))
    return "traded" if len(fast["trades"]) else "idle"


def untyped_tree(rng, depth, barred=("store", "cross_")):
    """Well formed, but with none of the parser's checks on types and constants."""
    if depth == 0 or rng.random() < 0.2:
        leaf = constant(rng.choice(ODD_NUMBERS)) if rng.random() < 0.3 else read_input(rng.choice([*COLUMNS]))
        return leaf.instructions
    name, inputs, longest, _ = rng.choice(
        [row for row in _kernel.OPERATIONS if row[1] and not row[0].startswith(barred)]
    )
    window = min(rng.choice(ODD_WINDOWS[1:10]), longest)
    return b"".join(untyped_tree(rng, depth - 1, barred) for _ in range(inputs)) + instruction(name, window)


def test_untyped_programs_run():
    rng, simulator, outcomes = random.Random(1), simulator_of(), Counter()
    for _ in range(1500):
        slots = rng.sample(ENTRY_SLOTS, rng.randrange(7))
        outcomes[outcome(simulator, b"".join(untyped_tree(rng, 3) + store(slot) for slot in slots))] += 1
    assert outcomes["refused"] == 0
    assert outcomes["traded"] > 70


@pytest.mark.parametrize("members", [1, 7, 16, 37])
def test_untyped_weight_programs_run_on_a_universe(members):
    rng, draw, rows = random.Random(members), np.random.default_rng(members), 40
    keys = [
        _kernel.slot_hash(read_input(name).instructions + store("weight"), _kernel.SLOTS.index("weight"))
        for name in COLUMNS
    ]
    groups, costs, traded = draw.integers(3, size=members), np.full(4 * members, 1e-3), 0
    for _ in range(100):
        tables = list(draw.choice([*ODD_NUMBERS[:7], np.nan], (len(keys), rows, members)))
        moves = [
            draw.choice(3, (rows, members), p=[0.1, 0.1, 0.8]),
            *draw.normal(0, 0.01, (rng.choice([2, 4]), rows, members)),
        ]
        program = b"".join(
            untyped_tree(rng, 3, "store") + store(slot)
            for slot in ("weight", "eligible")[: rng.choice([1, 2])]
        )
        sizing = rng.sample(["rebalance_bars", "buffer", "target_volatility", "max_leverage"], 2)
        program += b"".join(
            constant(rng.choice([0.0, 0.5, 1.5, 8.0])).instructions + store(slot) for slot in sizing
        )
        _kernel.allow_vectors(rng.random() < 0.5)
        arguments = (moves, np.full(rows, 0.02), draw.random(rows) < 0.7, tables, True)
        exact, detailed = (
            _kernel.Portfolio([program], keys, groups, costs, each).advance(*arguments)[0]
            for each in (False, True)
        )
        np.testing.assert_allclose(exact[0], detailed[0], rtol=1e-6)
        rough = _kernel.SinglePrecisionPortfolio([program] * 2, keys, groups, costs, False).advance(
            *arguments
        )[0]
        assert (rough[0] >= 0).all() and (rough[0, 0] == rough[0, 1]).all()
        traded += exact[1].any()
    assert traded > 10
    with pytest.raises(ValueError, match="for each row"):
        _kernel.Portfolio([program], keys, groups, costs, False).advance(
            [each[1:] for each in moves], *arguments[1:]
        )


def odd_terms(rng):
    """Prices, and terms that the kernel accepts for them."""
    if rng.random() < 0.4:
        return CHANCES, (
            NO_FUNDING,
            True,
            (rng.choice([0, 1, 100, 199, 200, 2**63]), rng.choice([0, 0.5, 1])),
        )
    unrelated = np.random.default_rng(rng.randrange(99)).normal(0, rng.choice([1e-9, 1, 1e4]), (200, 3))
    return PRICES, (rng.choice([NO_FUNDING, unrelated]), False, None)


def test_untyped_programs_run_on_odd_terms_and_hedges():
    rng, outcomes = random.Random(4), Counter()
    for _ in range(60):
        prices, terms = odd_terms(rng)
        simulator = simulator_of(prices=prices, terms=terms)
        (opens, _, _, closes), terms = odd_terms(rng)
        opens = np.where(
            np.array(rng.choices([0, 1], [1, rng.choice([0, 1, 9])], k=200)), opens[::-1], np.nan
        )
        simulator.provide_leg(input_key("close"), opens, closes[::-1], _kernel.Terms(*terms))
        for _ in range(25):
            slots = rng.sample(ENTRY_SLOTS, rng.randrange(7))
            program = b"".join(untyped_tree(rng, 2) + store(slot) for slot in slots)
            outcomes[outcome(simulator, program + rng.choice([b"", HEDGE]))] += 1
    assert outcomes["refused"] == 0
    assert outcomes["traded"] > 70


def test_programs_run_on_an_adopted_table_of_any_bits():
    rng, outcomes = random.Random(5), Counter()
    for _ in range(12):
        simulator, programs = simulator_of(), [random_strategy(rng).program for _ in range(10)]
        keys, rows = simulator.tabulate(programs, rng.choice([0, 41, 900, 2**64 - 1]))
        simulator.adopt(keys, np.frombuffer(rng.randbytes(rows.nbytes), np.uint64))
        outcomes.update(outcome(simulator, program) for program in programs)
    assert outcomes["refused"] == 0
    assert outcomes["traded"] > 60


@pytest.mark.parametrize(
    ("prices", "terms"),
    [
        *((PRICES, (funding, False, None)) for funding in (None, "text", np.zeros(200), np.zeros((200, 2)))),
        *((PRICES, (np.zeros((rows, 3)), False, None)) for rows in (1, 199, 201)),
        *((PRICES, (np.full((200, 3), odd), False, None)) for odd in (np.nan, np.inf, 1e308)),
        *((CHANCES, (NO_FUNDING, True, end)) for end in ((5, 2), (5, -1), (5, np.nan), (-1, 1), (5,), 5)),
        (PRICES, (NO_FUNDING, True, None)),
        (PRICES, (NO_FUNDING, False, (5, 1))),
        (CHANCES, (np.zeros((200, 3)), True, None)),
    ],
)
def test_unusable_terms_are_refused(prices, terms):
    with pytest.raises((ValueError, TypeError)):
        simulator_of(prices=prices, terms=terms)
    with pytest.raises((ValueError, TypeError)):
        simulator_of().provide_leg(1.0, prices[0], prices[3], _kernel.Terms(*terms))


def test_mutated_programs_run_or_are_refused():
    rng, simulator, outcomes = random.Random(2), simulator_of(), Counter()
    originals = [random_strategy(rng).program for _ in range(40)]
    for _ in range(3000):
        program = bytearray(rng.choice(originals))
        at = 16 * rng.randrange(len(program) // 16)
        match rng.randrange(7):
            case 0:
                struct.pack_into("I", program, at, rng.randrange(len(_kernel.OPERATIONS) + 2))
            case 1:
                struct.pack_into("I", program, at + 4, rng.choice(ODD_WINDOWS))
            case 2:
                struct.pack_into("d", program, at + 8, rng.choice(ODD_NUMBERS))
            case 3:
                program[at + rng.randrange(16)] ^= 1 << rng.randrange(8)
            case 4:
                del program[at : at + rng.choice([1, 16, 32, 10_000])]
            case 5:
                program[at:at] = rng.choice(originals)
            case 6:
                program = rng.randbytes(rng.choice([1, 16, 160]))
        outcomes[outcome(simulator, bytes(program))] += 1
    assert min(outcomes["refused"], outcomes["traded"]) > 300


def test_programs_past_the_limits_are_refused():
    close, slot = read_input("close").instructions, store("long_entry")
    simulator = simulator_of()
    assert outcome(simulator, close + instruction("abs") * _kernel.MAX_DEPTH + slot) == "traded"
    assert outcome(simulator, close + instruction("abs") * (_kernel.MAX_DEPTH + 1) + slot) == "refused"
    assert outcome(simulator, (close + slot) * (_kernel.MAX_INSTRUCTIONS // 2 + 1)) == "refused"


@pytest.mark.parametrize("kind", KINDS)
def test_histories_of_awkward_lengths_run(kind):
    """Around the widths of vectors, words and blocks, where a loop would run past an array's end."""
    for seed, count in enumerate(2 * (1, 2, 3, 4, 5, 15, 16, 17, 63, 64, 65, 128, 255, 256, 257, 512, 513)):
        _kernel.allow_vectors(seed % 2 == 0)
        case = case_of(kind, seed)
        backtester = Backtester(replace(case.market, bars=case.market.bars[-count:]), case.costs, 0)
        fast, slow = (backtester.run(case.strategy, skip=skip) for skip in (True, False))
        assert fast.trades == slow.trades, seed


def test_odd_inputs_are_survived():
    rng = random.Random(3)
    for _ in range(150):
        columns = {name: column.copy() for name, column in COLUMNS.items()}
        for column in columns.values():
            column[rng.sample(range(len(BARS)), 5)] = rng.choices(ODD_NUMBERS, k=5)
        assert outcome(simulator_of(columns=columns), random_strategy(rng).program) != "refused"


@pytest.mark.parametrize(
    "column",
    [
        None,
        "text",
        3.0,
        [],
        [object()] * 200,
        BARS.close[:-1],
        BARS.close.reshape(2, -1),
        *(np.full(200, price) for price in (0.0, -1.0, np.nan, np.inf)),
    ],
    ids=lambda column: type(column).__name__,
)
def test_an_unusable_price_column_is_refused(column):
    for place in range(4):
        with pytest.raises((ValueError, TypeError)):
            simulator_of(prices=(*PRICES[:place], column, *PRICES[place + 1 :]))


@pytest.mark.parametrize("stamps", [BARS.timestamp[::-1], np.zeros(200, int), BARS.timestamp[:5], []])
def test_unusable_stamps_are_refused(stamps):
    with pytest.raises(ValueError, match="bars"):
        simulator_of(stamps)


def test_the_furthest_stamps_are_days_like_any_other():
    stamps = np.array([-(2**63), *range(198), 2**63 - 1])
    assert len(simulator_of(stamps).run(PROGRAM, 0, 200, (0, 0, 0), True, False)["days"]) == 3


@pytest.mark.parametrize(
    "layout",
    [
        lambda column: np.repeat(column, 2)[::2],
        lambda column: column[::-1].copy()[::-1],
        lambda column: column.astype(">f8"),
        lambda column: column.astype(np.int32),
        lambda column: np.frombuffer(b"\0" + column.tobytes(), offset=1),
        list,
    ],
    ids=["strided", "reversed", "big-endian", "integer", "unaligned", "list"],
)
def test_an_arrays_layout_does_not_matter(layout):
    odd = simulator_of(prices=[*map(layout, PRICES)], columns={n: layout(c) for n, c in COLUMNS.items()})
    found, expected = (
        each.score([PROGRAM], 0, 200, (0, 0, 0), False, False)[0] for each in (odd, simulator_of())
    )
    assert found == expected


def test_the_simulator_keeps_its_own_copy_of_the_bars():
    columns = {name: column.copy() for name, column in COLUMNS.items()}
    simulator = simulator_of(prices=[*columns.values()][:4], columns=columns)
    for column in columns.values():
        column[:] = np.nan
    assert (
        simulator.score([PROGRAM], 0, 200, (0, 0, 0), False, False)[0]
        == simulator_of().score([PROGRAM], 0, 200, (0, 0, 0), False, False)[0]
    )


def test_only_ranges_inside_the_history_run():
    simulator, ends = simulator_of(), (-1, 0, 1, 63, 64, 65, 128, 199, 200, 201, 2**63, 2**64)
    for start in ends:
        for stop in ends:
            if 0 <= start < stop <= 200:
                assert (
                    len(simulator.run(PROGRAM, start, stop, (0, 0, 0), True, False)["equity"]) == stop - start
                )
            else:
                with pytest.raises((ValueError, TypeError)):
                    simulator.run(PROGRAM, start, stop, (0, 0, 0), True, False)


@pytest.mark.parametrize(
    "call",
    [
        lambda simulator: simulator.score([PROGRAM], 0, 200, (np.nan, 0, 0), False, False),
        lambda simulator: simulator.score([PROGRAM], 0, 200, (0, -0.1, 0), False, False),
        lambda simulator: simulator.score([PROGRAM, None], 0, 200, (0, 0, 0), False, False),
        lambda simulator: simulator.score([PROGRAM, PROGRAM[:-16]], 0, 200, (0, 0, 0), True, False),
        lambda simulator: simulator.score(PROGRAM, 0, 200, (0, 0, 0), False, False),
        lambda simulator: simulator.values(PROGRAM, -1, True),
        lambda simulator: simulator.values(PROGRAM, 1, True),
        lambda simulator: simulator.values(PROGRAM, len(_kernel.SLOTS), False),
        lambda simulator: simulator.provide(1.0, BARS.close[:5]),
        lambda simulator: simulator.provide(KEYS[0], BARS.close),
        lambda simulator: simulator.score([PROGRAM + HEDGE], 0, 200, (0, 0, 0), False, False),
        lambda simulator: simulator.provide_leg(1.0, BARS.open[:5], BARS.close[:5], _kernel.Terms(*PLAIN)),
        lambda simulator: simulator.provide_leg(1.0, BARS.open, BARS.close[:5], _kernel.Terms(*PLAIN)),
        lambda simulator: simulator.provide_leg(1.0, -BARS.open, BARS.close, _kernel.Terms(*PLAIN)),
        lambda simulator: simulator.provide_leg(1.0, BARS.open, np.nan * BARS.close, _kernel.Terms(*PLAIN)),
        lambda simulator: simulator.provide_leg(1.0, BARS.open, BARS.close, None),
        lambda simulator: simulator.tabulate([PROGRAM, PROGRAM[:-16]], 1000),
        lambda simulator: simulator.tabulate([PROGRAM], -1),
        lambda simulator: simulator.adopt([1, 2], np.zeros(5, np.uint64)),
        lambda simulator: simulator.adopt([1], np.zeros((1, 5), np.uint64)),
        lambda simulator: simulator.adopt(None, None),
        lambda _: _kernel.Simulator.score(None, [PROGRAM], 0, 200, (0, 0, 0), False, False),
        lambda _: _kernel.apply(0, [0, 0, 0]),
        lambda _: _kernel.apply(999, [0, 0, 0]),
        lambda _: _kernel.apply(3, [0]),
        lambda _: _kernel.Stream(PROGRAM, []),
        lambda _: _kernel.Stream(PROGRAM, KEYS).feed(ROWS[:, :3]),
        lambda _: _kernel.Stream(PROGRAM, KEYS).feed(ROWS[0]),
    ],
)
def test_a_bad_call_is_refused_and_leaves_the_simulator_usable(call):
    simulator = simulator_of()
    before = simulator.score([PROGRAM], 0, 200, (0, 0, 0), False, False)[0]
    with pytest.raises((ValueError, TypeError)):
        call(simulator)
    assert simulator.score([PROGRAM], 0, 200, (0, 0, 0), False, False)[0] == before


def test_an_empty_batch_gives_empty_results():
    backtester = Backtester(random_market(1, 200))
    assert len(backtester.score([])) == 0
    assert len(backtester.skill_returns([])) == 0
