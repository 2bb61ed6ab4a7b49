import json
import pkgutil
import tomllib

from pygments.token import Token

from bmodel.editor.highlighting import textmate_grammar
from support.manual import ROOT

EXTENSION = ROOT / "editors" / "vscode"


def registered_lexer():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return pkgutil.resolve_name(project["entry-points"]["pygments.lexers"]["bmodel"])()


def test_a_word_is_coloured_by_its_context():
    text = """model
    { for (i in 1:T) { y.1[i] ~ dhalfnorm(1.0E-3) T(0, Inf) } # for (
      var <- pnorm(data["a # b"], f(x2), exp(1)) /* dnorm(
      */ dnorm <- 2 }"""
    found = [(kind, word.strip()) for kind, word in registered_lexer().get_tokens(text)]

    def words(kind):
        return [word for each, word in found if each is kind]

    assert words(Token.Keyword) == ["model", "for", "in", "T"]
    assert words(Token.Name) == ["i", "T", "y.1", "i", "var", "data", "x2", "dnorm"]
    assert words(Token.Name.Class) == ["dhalfnorm"]
    assert words(Token.Name.Builtin) == ["pnorm", "exp"]
    assert words(Token.Name.Function) == ["f"]
    assert words(Token.Number) == ["1", "1.0E-3", "0", "1", "2"]
    assert words(Token.String) == ['"a # b"']
    assert words(Token.Keyword.Constant) == ["Inf"]
    assert words(Token.Comment.Single) == ["# for ("]


def test_every_character_of_the_shipped_models_has_a_rule():
    lexer = registered_lexer()
    for path in [*ROOT.glob("examples/*/*.bmodel"), *ROOT.glob("stdlib/*.bmodel")]:
        kinds = {kind for kind, _ in lexer.get_tokens(path.read_text(encoding="utf-8"))}
        assert not kinds & {Token.Text, Token.Error}, path


def test_the_extension_has_the_present_grammar():
    (grammar,) = json.loads((EXTENSION / "package.json").read_bytes())["contributes"]["grammars"]
    saved = json.loads((EXTENSION / grammar["path"]).read_bytes())
    assert saved == textmate_grammar(), "run python scripts/write_reference.py"
    assert saved["scopeName"] == grammar["scopeName"]
