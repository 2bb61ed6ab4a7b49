from pathlib import Path

import numpy as np
import pytest

import bmodel
from bmodel.api.libraries import standard_library
from bmodel.reference.entries import FUNCTIONS, distribution_entry, entries_for
from bmodel.reference.pages import pages
from bmodel.stdlib.distributions import GROUPS
from support.defined import library_of

LIBRARY = standard_library()
DOCS = Path(__file__).parents[2] / "docs"
SHOWN = {
    law: density
    for law in (*GROUPS["Continuous"], *GROUPS["Discrete"])
    if (density := dict(distribution_entry(law).facts).get("log density"))
    and law.of_numbers
    and not any(special in density for special in ("zeta", "ive"))
}


def test_the_manual_is_current():
    for name, text in pages(LIBRARY).items():
        assert (DOCS / name).read_text(encoding="utf-8") == text, "run scripts/write_reference.py"


def test_every_name_has_help():
    for name in (*LIBRARY.function_names(), *LIBRARY.distribution_names(), "logsf.zipois"):
        assert all(entry.description for entry in entries_for(name, LIBRARY))


def test_usages_have_the_functions_arities():
    for name, (usage, _) in FUNCTIONS.items():
        assert LIBRARY.function(name).least == usage.count(",") + 1 - usage.count("..."), usage


@pytest.mark.parametrize("law", SHOWN, ids=lambda law: law.name)
def test_a_density_as_shown_is_the_density(law):
    values = {
        name: 4 if domain.whole else 0.2 + 0.15 * place
        for place, (name, domain) in enumerate(law.parameters.items())
    }
    data = values | {"x": 1 if law.support.whole else 0.35, "pi": np.pi}
    if law.name in ("dpar", "dweib3") or "df2" in values:
        data["x"] = 0.9
    call = f"logdensity.{law.name[1:]}({', '.join(['x', *values])})"
    assert bmodel.evaluate(SHOWN[law], data) == pytest.approx(bmodel.evaluate(call, data))


def test_a_definition_shows_its_comment_and_source_escaped():
    library = library_of("# A <b>step</b>.\nfunction up(x) { return x > 0 }")
    (entry,) = entries_for("up", library)
    assert repr(entry) == "up(x)\n  A <b>step</b>.\n\nfunction up(x) { return x > 0 }"
    assert "<b>" not in entry._repr_html_()


@pytest.mark.parametrize(("name", "guess"), [("normal", "dnorm"), ("ilogti", "ilogit")])
def test_a_near_name_is_suggested(name, guess):
    with pytest.raises(bmodel.ModelError, match=f"Did you mean {guess}"):
        entries_for(name, LIBRARY)
