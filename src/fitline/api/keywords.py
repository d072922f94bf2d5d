"""Messages name the command line's options. On their way to a caller in Python, those become keywords."""

import re
from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import ParamSpec, TypeVar

from fitline.options import PREDICT_KEYWORDS, EachOptions, Options, declarations, is_word_for
from fitline.support.errors import FitlineError

P = ParamSpec("P")
R = TypeVar("R")

# A name, a cell or a whole command. A mark inside a word, as in 5" or it's, neither opens nor closes one.
_QUOTATION = "|".join(rf"(?<![^\s(\[=]){mark}.*?{mark}(?![^\s.,:;?)\]])" for mark in "\"'`")
_OPTION = r"(?<![^\s(])--(?P<option>[a-z][a-z0-9-]*)"
_QUOTATION_OR_OPTION = re.compile(f"{_QUOTATION}|{_OPTION}")
_NEXT_WORD = re.compile(rf" ({_QUOTATION}|\w+(?:,\w+)*|[.,])")
_DECLARED = declarations(EachOptions) | declarations(Options)


def in_keywords(message: str) -> str:
    """`--penalty ridge` becomes `penalty="ridge"`, and `--exclude` becomes `exclude=`. What is quoted stays."""
    pieces, done = [], 0
    while found := _QUOTATION_OR_OPTION.search(message, done):
        pieces.append(message[done : found.start()])
        name, done = (found["option"] or "").replace("-", "_"), found.end()
        following = _NEXT_WORD.match(message, done)
        word = following[1] if following else ""
        if name.startswith("no_") and name[3:] in _DECLARED:
            pieces.append(f"{name[3:]}=False")
        elif name not in _DECLARED and name not in PREDICT_KEYWORDS:
            pieces.append(found[0])
        elif name in _DECLARED and _DECLARED[name].default is False and word != "must":
            pieces.append(f"{name}=True")
        else:
            value = _as_value(name, word)
            pieces.append(f"{PREDICT_KEYWORDS.get(name, name)}={value}")
            if value:
                done += 1 + len(word)
    return "".join(pieces) + message[done:]


def _as_value(name: str, word: str) -> str:
    """The word after an option, as Python writes it. Empty if the word only continues the sentence."""
    from fitline.tables.cells.values import WORDS

    if word.startswith('"') or word.isdigit():
        return word
    is_marker = name in ("na", "not_na") and word in WORDS
    is_list = "," in word.strip(",")
    return f'"{word}"' if is_marker or is_list or is_word_for(name, word) else ""


def naming_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """For a public function. The commands call those too, so the error keeps its first wording for them."""

    @wraps(function)
    def public(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return function(*arguments, **keywords)
        except FitlineError as error:
            error.reword(in_keywords(error.in_shell))
            raise

    return public


def methods_naming_keywords(kind: type[R]) -> type[R]:
    """`naming_keywords` for every public method that a class defines."""
    for name, member in list(vars(kind).items()):
        if isfunction(member) and not name.startswith("_"):
            setattr(kind, name, naming_keywords(member))
    return kind
