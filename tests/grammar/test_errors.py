import pickle

from bmodel.cli.spelling import as_flag
from bmodel.grammar.errors import Code, ModelError, Remedy
from bmodel.repl.spelling import as_setting

REMEDIES = [Remedy("dialect", "openbugs"), Remedy("max_time", 900), Remedy("inits")]


def test_each_interface_spells_the_remedies_of_every_mistake():
    second = ModelError("second", remedies=REMEDIES)
    error = ModelError("first", hint="Look.", others=[second])
    before = "first\n  Look.\n\nerror: second\n  Try "
    assert str(error) == before + 'dialect="openbugs" or max_time=900 or inits=.'
    assert error.render(as_flag) == before + "--dialect openbugs or --max-time 900 or --inits."
    assert error.render(as_setting).startswith(before + "set dialect=openbugs or set max_time=900")


def test_code_and_remedies_survive_rewording_and_the_trip_from_a_worker():
    error = ModelError("no", code=Code.DIALECT, remedies=REMEDIES).reworded("in set 2: ", "Look.")
    returned = pickle.loads(pickle.dumps(error))
    assert returned.code is Code.DIALECT
    assert list(returned.remedies) == REMEDIES
