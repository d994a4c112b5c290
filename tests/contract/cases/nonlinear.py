import inferreg as ir
from tests.contract.case import SANDWICHES, USUAL, Case
from tests.contract.members import TESTS, names

COLUMNS = {
    "x": ["center(x)"],
    "z": ["standardize(z)"],
    "g": ["(g == 'b')", "(g == 'c')"],
    "g:k": ["k * (g == 'b')", "k * (g == 'c')"],
    "poly(dose, 2)": ["dose", "dose**2"],
}


def nls(formula, data, **options):
    """The terms make the exponent of a curve, with a parameter for each of their columns."""
    response, terms = formula.split(" ~ ")
    columns = [each for term in terms.split(" + ") for each in COLUMNS.get(term, [term])]
    slopes = {f"b{j}": column for j, column in enumerate(columns)}
    exponent = " + ".join(f"{name} * {column}" for name, column in slopes.items())
    start = {"a": 1} | dict.fromkeys(slopes, 0)
    return ir.nls(f"{response} ~ a * exp({exponent})", data, start, **options)


NLS = Case(
    "nls",
    nls,
    TESTS - names("wald_test_terms t_test_pairwise diagnose")
    | names("ssr llf aic bic resid_pearson profile get_influence"),
    SANDWICHES,
    USUAL - {"offset"},
    refuses={"profile": SANDWICHES},
    response="positive",
    exempt={
        "test_duplicate_column": "Parameters that cannot be told apart are an error.",
        "test_prediction_keeps_every_row": "A comparison with one level is defined for any other.",
    },
)

CASES = [NLS, NLS.fixed("nls-bounded", options={"bounds": {"b0": (-1, 0.25), "a": (0, None)}})]
