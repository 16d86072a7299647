"""Reads text into a syntax tree that is safe to walk and to print, and words refusals of its parts."""

import ast
import keyword
import re
import textwrap
import warnings
from threading import Lock

from forven_core.errors import StrategyError

MAX_NESTING = 60
MAX_NAME_LENGTH = 100

# All that a page or a terminal may show as a new line, so that a comment cannot pass for a rule.
_LINE_END = re.compile("\r\n|[\r\v\f\x85\u2028\u2029]")
_FENCED = re.compile(r"\A(\s*)```[\w-]*[ \t]*(\n.*\n)[ \t]*```\s*\Z", re.DOTALL)
_QUOTES_AND_COMMENTS = re.compile(r"""\".*?"|'.*?'|#.*""")
# Habits of other languages and of prose, each with what to write. A pattern's group is quoted.
_HABITS = {
    r"(```)": "is a code fence. Paste only the rule, or the rule and its fence with nothing around them.",
    r"\b(AND|And|OR|Or|NOT|Not|IF|If|ELSE|Else)\b": "needs lower case. Write 'and', 'or', 'not', 'if' or 'else'.",
    r"(&&|\|\||!(?!=))": "is not an operator here. Write 'and', 'or' or 'not'.",
    r"(?<![\w.])([\d.]+ ?%)(?! ?[\d(])": "is a percentage. For 2%, write 0.02, or 0.02 * close for a stop or target.",
    r"(=>|=<|<>|===|≥|≤|≠)": "is not a comparison. Write <, <=, >, >=, == or !=.",
    r"(:=)": "does not set a name here. Write 'name = expression'.",
    r"^\s*(//|--|/\*)": "does not start a comment. Write #.",
    r"(\$[\d.]+)": "has a currency sign. Write the number alone.",
    r"(?i)(?<![\w.])(\d+ ?(?:[mhdw]|min|bars?|hours?|days?|weeks?))\b": "has a unit. Write a number of bars.",
    r"(?i)\b(cross(?:es)? (?:above|below))\b": "is a function. Write crosses_above(x, y) or crosses_below(x, y).",
    r"(\?).*:": "is not an operator here. Write 'x if condition else y'.",
}
# The warnings' filters are global, and Python 3.11's `ast.parse` can fail if a second thread enters it.
_parsing = Lock()


def refusal(node: ast.expr | ast.stmt, message: str) -> StrategyError:
    return StrategyError(f"line {node.lineno}: {message}")


def quoted(node: ast.AST) -> str:
    text = " ".join(ast.unparse(node).split())
    return f"'{text if len(text) <= 60 else text[:57] + '...'}'"


def tidied(text: str) -> str:
    """Without a byte-order mark, a code fence or a common indent, and with plain line ends. Line numbers hold."""
    source = _FENCED.sub(r"\1\2", _LINE_END.sub("\n", text.lstrip("\ufeff")))
    return textwrap.dedent(source) if source.lstrip("\n")[:1].isspace() else source


def read_tree(source: str) -> ast.Module:
    too_deep = f"nested more than {MAX_NESTING} deep. Give its parts names of their own."
    try:
        with _parsing, warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except SyntaxError as error:
        raise StrategyError(f"line {error.lineno or 1}: {_explained(error, source)}") from None
    except ValueError as error:
        raise StrategyError(f"The strategy is not readable text: {error}.") from None
    except (RecursionError, MemoryError):
        raise StrategyError(f"An expression is {too_deep}") from None
    for statement in tree.body:
        level: list[ast.AST] = [statement]
        for _ in range(MAX_NESTING + 2):
            _check_printable(level)
            level = [child for node in level for child in ast.iter_child_nodes(node)]
            if not level:
                break
        else:
            raise refusal(statement, f"the expression is {too_deep}")
    return tree


def read_expression(source: str) -> ast.expr:
    match read_tree(source).body:
        case [ast.Expr(value)]:
            return value
    raise StrategyError("Give one expression, such as 'sma(close, 20)'.")


def _explained(error: SyntaxError, source: str) -> str:
    if "integer string conversion" in error.msg:
        return "an integer there is not a finite number."
    line = _QUOTES_AND_COMMENTS.sub("", "".join(source.split("\n")[(error.lineno or 1) - 1 :][:1]))
    for habit, advice in _HABITS.items():
        if found := re.search(habit, line[:1000]):
            return f"'{found[1][:40]}' {advice}"
    if "character" in error.msg and "U+" in error.msg:
        return f"{error.msg}, as pasted text may have. Retype it as a plain quote, sign or space."
    return f"{error.msg if len(error.msg) <= 200 else error.msg[:197] + '..'}."


def _check_printable(nodes: list[ast.AST]) -> None:
    """Refuses what `ast.unparse` cannot write, or would write as something else."""
    for node in nodes:
        match node:
            case ast.Name(name) if len(name) > MAX_NAME_LENGTH:
                raise refusal(node, f"a name is longer than {MAX_NAME_LENGTH} characters. Shorten it.")
            case ast.Name(name) if keyword.iskeyword(name):  # in wide letters, which Python folds
                raise refusal(node, f"'{name}' is a reserved word. Use another name.")
            case ast.Constant(int(value)) if value > 1e308:
                raise refusal(node, "an integer there is not a finite number.")
            case ast.Constant(str(text)) if text.encode(errors="ignore").decode() != text:
                raise refusal(node, "the text holds an escape that is not a character.")
            case ast.JoinedStr():
                raise refusal(node, "an f-string is not part of the strategy language. Remove the f.")
