"""Formulas of the form "y ~ x terms | z terms", through formulaic. Imported on use."""

import re
from typing import Any

import numpy as np
import pandas
from formulaic import Formula, ModelSpec
from formulaic.errors import FormulaicError
from formulaic.parser.types import Term

from kernfit._columns import Table
from kernfit._columns.categories import learn_levels
from kernfit._columns.column import Column

EXAMPLE = "'y ~ x1 + C(x2) | z1 + z2'"
_CATEGORY = re.compile(r"C\(\s*`?([^`(),]+?)`?\s*(,.*)?\)")


class ModelFormula:
    """A formula with the columns at fit, which decide the state of its transforms.

    That state is rebuilt on first use, so pickles hold none of formulaic's objects.
    """

    def __init__(self, text: str, variables: dict[str, Column]) -> None:
        self.text, self._variables = text, variables
        self._response, self._x, self._z = _parse(text)
        self._specs: dict[tuple[Term, ...], ModelSpec] = {}

    @classmethod
    def learn(cls, text: Any, table: Table) -> ModelFormula:
        """The formula over the columns of `table` that it uses, borrowed until `copy_columns`."""
        response, x, z = _parse(text)
        variables = {}
        for position, name in enumerate(table.labels):
            if isinstance(name, str) and _mentions(response + x + z, name):
                variables[name] = _checked(table.column(position))
        for expression in _expressions(x):
            if expression in variables:
                learn_levels(variables[expression])  # refuses text that holds numbers or names
        return cls(text, variables)

    def copy_columns(self) -> None:
        """Take private copies. A fit does so last, when its own temporaries are gone."""
        self._variables = {
            name: column._replace(values=column.values.copy())
            for name, column in self._variables.items()
        }

    @property
    def categorical(self) -> dict[str, str]:
        """The smoothed columns that the formula marks with C()."""
        names = ((e, _inside_c(e)) for e in _expressions(self._z))
        return {name: "unordered" for e, name in names if name != e and name in self._variables}

    def y(self, table: Table) -> dict[str, Any]:
        """The response, by name."""
        columns = self._evaluate(self._response, table)
        if len(columns) != 1:
            raise ValueError(
                f"formula {self.text!r} has the responses {list(columns)}; pass one numeric one"
            )
        return columns

    def z(self, table: Table) -> dict[str, Any]:
        """The smoothed columns by name. Plain ones pass as they are, and so keep their kind."""
        columns: dict[str, Any] = {}
        for term in self._z:
            name = _inside_c(term.factors[0].expr)
            if name in self._variables:
                columns[name] = table.select([self._position(table, name)])
            elif len(derived := self._evaluate((term,), table)) == 1:
                columns |= derived
            else:
                raise ValueError(
                    f"formula {self.text!r} smooths {term}, which is {len(derived)} columns; "
                    "add it to the data as one column, and name that"
                )
        return columns

    def columns(self, table: Table) -> dict[str, Any]:
        """The regressors and then the smoothed columns, by name."""
        # With an intercept, formulaic drops a level of each category, which g then carries.
        x, z = self._evaluate((*Formula("1"), *self._x), table), self.z(table)
        del x["Intercept"]
        if both := [name for name in x if name in z]:
            raise ValueError(
                f"formula {self.text!r} has {both} on both sides of |, but g absorbs any function "
                "of z; drop it from the linear part"
            )
        return x | z

    def to_plain(self) -> dict[str, Any]:
        """Arrays and builtin types only."""
        variables = {name: column._asdict() for name, column in self._variables.items()}
        return {"text": self.text, "variables": variables}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> ModelFormula:
        """The inverse of `to_plain`."""
        return cls(plain["text"], {name: Column(**c) for name, c in plain["variables"].items()})

    def _position(self, table: Table, name: str) -> int:
        if name not in table.labels:
            raise ValueError(
                f"{table.name} lacks the column {name!r} of formula {self.text!r}; pass a table "
                "with named columns that has it"
            )
        return table.labels.index(name)

    def _evaluate(self, terms: tuple[Term, ...], table: Table) -> dict[str, Any]:
        learnt = {name: c for name, c in self._variables.items() if _mentions(terms, name)}
        given = {name: _checked(table.column(self._position(table, name))) for name in learnt}
        for name, column in given.items():
            if _is_number(learnt[name]):
                column.numbers()  # refuses text and times
        frame = _frame(given)
        try:
            if terms not in self._specs:
                blank = ModelSpec(formula=Formula(list(terms)), na_action="ignore", output="numpy")
                self._specs[terms] = blank.get_model_matrix(_frame(learnt)).model_spec
            spec = self._specs[terms]
            _refuse_unseen(spec, frame, table.name)
            matrix = np.asarray(spec.get_model_matrix(frame))
        except (FormulaicError, TypeError) as error:
            raise ValueError(f"formula {self.text!r} cannot be evaluated: {error}") from error
        return dict(zip(spec.column_names, matrix.T, strict=True))


def _parse(text: Any) -> list[tuple[Term, ...]]:
    """The terms of the response, of x and of z, without intercepts."""
    if not isinstance(text, str):
        raise ValueError(f"formula is {text!r:.60}; pass text such as {EXAMPLE}")
    try:
        formula = Formula(text)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"formula {text!r} cannot be read: {error}") from error
    left, right = getattr(formula, "lhs", ()), getattr(formula, "rhs", None)
    if not isinstance(left, tuple) and isinstance(right, tuple) and len(right) == 2:
        parts = [tuple(term for term in part if term.degree) for part in (left, *right)]
        if all(parts) and all(len(term.factors) == 1 for term in parts[2]):
            return parts
    raise ValueError(
        f"formula is {text!r}; pass a response, the linear terms, and after | the columns to "
        f"smooth without interactions, as in {EXAMPLE}"
    )


def _expressions(terms: tuple[Term, ...]) -> list[str]:
    return [factor.expr for term in terms for factor in term.factors]


def _mentions(terms: tuple[Term, ...], name: str) -> bool:
    """formulaic's own list leaves out columns that share a name with a transform, such as exp."""
    as_variable = re.compile(rf"(?<![\w.]){re.escape(name)}(?![\w(]|\s*=[^=])")
    factors = [factor for term in terms for factor in term.factors]
    return any(
        f.expr == name if f.eval_method is f.EvalMethod.LOOKUP else as_variable.search(f.expr)
        for f in factors
    )


def _inside_c(expression: str) -> str:
    match = _CATEGORY.fullmatch(expression)
    return match[1] if match else expression


def _checked(column: Column) -> Column:
    column.require_finite()
    return column


def _is_number(column: Column) -> bool:
    return column.kind in ("number", "boolean")


def _frame(columns: dict[str, Column]) -> Any:
    """One kind of table for formulaic, whose state does not carry over between kinds."""
    series: dict[str, Any] = {}
    for name, column in columns.items():
        if column.kind == "boolean":
            series[name] = column.values.astype(bool)
        elif column.levels is not None:
            levels = pandas.Categorical.from_codes(column.values, column.levels, column.ordered)
            series[name] = levels.remove_unused_categories()
        elif column.values.dtype.kind in "iuf":
            # Powers and products of narrow types would overflow.
            wide = np.float64 if column.values.dtype.kind == "f" else np.int64
            series[name] = column.values.astype(wide, copy=False)
        else:
            series[name] = column.values
    return pandas.DataFrame(series, copy=False)


def _refuse_unseen(spec: ModelSpec, frame: Any, argument: str) -> None:
    """formulaic would give such rows the first level's effect."""
    for expression, (_, state) in spec.encoder_state.items():
        name, known = _inside_c(expression), state.get("categories")
        if known is not None and name in frame:
            unseen = frame[name][~frame[name].isin(known)].tolist()
            if unseen:
                raise ValueError(
                    f"{argument} column {name!r} has the unseen level {unseen[0]!r}; pass only "
                    f"known levels, such as {list(known)[:8]}"
                )
