"""A term from a file computes what the typed one did, and can do nothing else."""

import builtins
import json
import pickle
import sys
import tracemalloc
import zipfile
from statistics import mode  # noqa: F401

import pandas as pd
import pytest
from scipy import special

import inferreg as ir
from tests.support import assert_close, table

TERM = "I(x + 1)"


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "fit.inferreg"


@pytest.fixture
def data():
    return table().assign(
        when=lambda d: pd.Timestamp("2020") + pd.to_timedelta(11 * d.firm, "D"),
        note=lambda d: d.g.astype(str) + "a" * 40 + "!",
        b=lambda d: 1.0 * (d.y > d.y.median()),
    )


def edit(path, old, **fields):
    """Change the fields of the variable whose code is `old`."""

    def changed(entry):
        if entry.get("code") == old:
            entry |= fields
        return entry

    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.dumps(json.loads(members["manifest.json"], object_hook=changed))
    if "code" in fields:
        manifest = manifest.replace(json.dumps(old)[1:-1], json.dumps(fields["code"])[1:-1])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"manifest.json": manifest}).items():
            archive.writestr(name, content)


def saved_as(kind, *parts):
    return {"type": kind, "parts": list(parts)}


@pytest.mark.parametrize(
    "term",
    [
        "I(x**2 / 10**20 * 2**70) + pow(z, 1.5) + abs(x) + round(w, 1) + I(k % 3) + I(0 < x < 1)",
        "np.maximum(x, 0) + np.clip(z, 1, 2) + np.interp(w, [0, 1, 9], [0, 3, 1]) + np.sin(np.pi * x)",
        "np.select([x < 0, x < 1], [z, w], 0) + C(np.digitize(z, [1, 2])) + np.isin(k, [1, 2])",
        "np.c_[x, z] + np.column_stack([w, w**2])[:, 1] + I(np.c_[x**2, z**2] @ np.array([1, 2]))",
        "g.map({'a': 1, 'b': 5, 'c': 2}).astype(float) + k.replace({1: 7}) + k.replace([1, 2], 0)",
        "x.between(0, 1) + x.where(x > 0, 0) + z.mul(w).pow(2) + z.map(np.log) + k.isin([0, 3])",
        "x.shift(1) + z.diff() + w.rolling(3).mean() + x.groupby(g).shift(2)",
        "note.str.contains('^b|^ca+x') + I(note.str.replace('a', '').str.len() * x)",
        "note.str[0] + I(note.str.replace(r'a+!', '', regex=True).str.startswith('b') * x)",
        "I((when - pd.Timestamp('2020-01-01')) / pd.Timedelta(days=1)) + when.dt.day_name()",
        "C(g.astype(str) + flag.astype(str)) + np.where(x > 0, 'up', 'down') + C(data=k > 1)",
        "pd.cut(x, [-np.inf, 0, 1, np.inf], labels=['a', 'b', 'c']) + I(z > z.quantile(0.3))",
        "te(cr(x, 3), cc(z, df=3), constraints='center') + fourier(w, 2) + poly(k, 2)",
        "scale(np.c_[x, z]) + spline(w, 3) + poly(k, 2, raw=True)",
    ],
)
def test_allowed_terms_predict_as_typed(term, data, path):
    result = ir.ols(f"y ~ {term}", data).fit()
    result.save(path)
    assert_close(ir.load(path).predict(data).dropna(), result.fittedvalues)


@pytest.mark.parametrize(
    "code",
    [
        *("pow(9, pow(9, 9))", "9**9**9", "((((9**60)**60)**60)**60)**60", "1 << 10**10"),
        *("'a' * 10**10", "[0] * 10**10", "np.int64(10**10) * (0,)", "'%9999999999d' % 1"),
        *("note * (k + 10**9)", "note.mul(10**9)", "np.multiply(note.values, 10**9)"),
        *("np.array(['a']) * 10**9", "np.array(['%999999999d']).astype('object') % 1"),
        *("k.astype(int).astype('object') ** 10**10", "k.values.astype(int) ** 10**30"),
        "np.mod(np.array(['%999999999d']).astype('object'), 1)",
        pytest.param(f"[{'x > 0.1, ' * 999}]", id="a thousand comparisons"),
        *("pd.cut(x, 10**10)", "x.rolling(10**10).mean()", "np.round(1, -10**9)"),
        *("x.rolling(5, win_type='triang').mean()", "x.shift([1] * 9999)", "np.c_[0:10**10]"),
        *("x.astype('U999999999')", "np.array(x, '(99999999,)f8')", "x.to_numpy('V999999999')"),
        *("np.array([0] * 5000)[:, None] * np.array([0] * 5000)", "[[x] * 999] * 999"),
        *("np.array([[0]] * 5000) @ np.array([[0] * 5000])", "x[[0] * 5000] + x[[0] * 4999]"),
        "np.array([[0] * 5000])[[0] * 5000]",
        "np.where(np.array([[0]] * 5000) > 0, [1] * 5000, 0)",
        "note" + ".str.replace('a', 'a' * 999)" * 4,
        *("note.str.contains('(a+)+$')", "note.str.contains('(a|aa)*$')"),
        *(f"note.str.contains('{'a*' * 20}$')", f"note.str.contains('{'(a|a)' * 40}$')"),
        *("note.replace('(a+)+$', '', regex=True)", "note.str.replace('(a+)+$', '', regex=True)"),
        *("note.str.pad(10**10)", "note.str.repeat(10**10)", "note.str.zfill(10**10)"),
        *("x.agg('to_csv', 0, 'mark')", "x.groupby(g).transform('sum')", "note.map(x.astype)"),
        *("np.exp(x, x.values)", "np.exp(x, out=x.values)", "x.values.clip(0, 1, x.values)"),
        *("np.nan_to_num(x, False)", "x.fillna(0, inplace=True)", "np.exp(*[x])", "I(**{'x': x})"),
        *("when.dt.day_name('C')", "pd.Timestamp('2020', tz='dateutil/mark')", "np.float64.sum(x)"),
        *("x.replace({99: open('mark', 'w')})", "f'{x:>9999999999}'", "{**{}}"),
    ],
)
def test_harmful_terms_are_refused(code, data, path):
    ir.ols(f"y ~ {TERM}", data).fit().save(path)
    columns = saved_as("tuple", "x", "k", "g", "note", "when")
    edit(path, TERM, code=f"I(x + 0 * np.sum({code}))", columns=columns)
    before, loaded = data.copy(deep=True), ir.load(path)
    tracemalloc.start()
    try:
        with pytest.raises(ir.InferregError, match="is not run"):
            loaded.predict(data)
        assert tracemalloc.get_traced_memory()[1] < 2e8
    finally:
        tracemalloc.stop()
    assert data.equals(before)


def test_a_harmless_edit_is_run(data, path):
    result = ir.ols(f"y ~ {TERM}", data).fit()
    result.save(path)
    columns = saved_as("tuple", "x", "note")
    edit(path, TERM, code="I(x + 1 + 0 * np.sum(note.str.len()))", columns=columns)
    assert_close(ir.load(path).predict(data), result.fittedvalues)


@pytest.mark.parametrize(
    ("term", "old", "new"),
    [
        ("fourier(x, 2)", '"k": 2', '"k": 10000000'),
        ("poly(x, 2, raw=True)", '"degree": 2', '"degree": 10000000'),
        ("bs(x, 4)", '"degree": 3', '"degree": 10000000'),
    ],
)
def test_what_was_learnt_is_bounded_too(term, old, new, data, path):
    ir.ols(f"y ~ {term}", data).fit().save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["manifest.json"] = members["manifest.json"].replace(old.encode(), new.encode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    with pytest.raises(ir.InferregError, match="is not run|damaged"):
        ir.load(path).predict(data)


@pytest.mark.parametrize("claim", [{}, {"trust": True}, {"refusal": None, "trust": "typed"}])
@pytest.mark.parametrize(
    ("formula", "old", "use"),
    [
        ("I(b + 0) ~ x", "I(b + 0)", lambda r, d: r.roc(d)),
        ("I(b + 0) ~ x", "I(b + 0)", lambda r, d: r.confusion(d)),
        ("b ~ x + offset(z / 9)", "offset(z / 9)", lambda r, d: r.predict(d)),
        ("b ~ x + C(g, Sum)", "C(g, Sum)", lambda r, d: r.get_prediction(d)),
    ],
)
def test_a_file_cannot_vouch_for_itself(formula, old, use, claim, data, path):
    ir.logit(formula, data).fit().save(path)
    code = "b.replace({99: len(str(open('mark', 'w')))})"
    edit(path, old, code=code, columns=saved_as("tuple", "b", "open", "len"), **claim)
    with pytest.raises(ir.InferregError):
        use(ir.load(path), data.assign(open=1, len=1))
    assert list(path.parent.iterdir()) == [path]


def test_nothing_from_a_file_is_evaluated_by_python(data, path, monkeypatch):
    result = ir.ols("y ~ k.replace({1: 7}) + C(g, Sum) + offset(z) | firm", data).fit()
    result.save(path)
    expected = ir.load(path).predict(data)
    monkeypatch.setattr(builtins, "eval", None)
    actual = pickle.loads(pickle.dumps(ir.load(path))).predict(data)
    monkeypatch.undo()
    assert_close(actual, expected)
    assert_close(actual, result.fittedvalues)


def test_a_typed_term_is_any_python_until_it_is_saved(data, path):
    result = ir.ols("y ~ x.map(lambda v: max(v, 0))", data).fit()
    assert_close(pickle.loads(pickle.dumps(result)).predict(data), result.fittedvalues)
    result.save(path)
    with pytest.raises(ir.FormulaError, match="is not run"):
        ir.load(path, functions={"max": max}).predict(data)


def test_objects_handed_in_lend_only_what_is_theirs(data, path):
    lookup, here = pd.Series({"a": 1.0, "b": 4.0, "c": 2.0}), sys.modules[__name__]
    handed = {"special": special, "lookup": lookup, "here": here}
    term = "I(special.expit(x) * g.map(lookup).astype(float) * here.halved(z))"
    result = ir.ols(f"y ~ {term}", data).fit()
    result.save(path)
    assert_close(ir.load(path, functions=handed).predict(data), result.fittedvalues)
    for code in ("lookup.to_csv('mark')", "here.mode([1])", "here.builtins", "here.__dict__"):
        result.save(path)
        edit(path, term, code=code)
        with pytest.raises(ir.FormulaError, match="is not run"):
            ir.load(path, functions=handed).predict(data)


def halved(x):
    return x / 2


@pytest.mark.parametrize(
    ("name", "hint"), [("foo", "Define or import"), ("tanh", r"np\.tanh\?"), ("sqr", r"sqrt\?")]
)
def test_only_functions_that_exist_are_suggested(name, hint, data):
    with pytest.raises(ir.FormulaError, match=hint):
        ir.ols(f"y ~ {name}(x)", data)
