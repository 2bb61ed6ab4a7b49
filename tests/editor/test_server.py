"""The server, as an editor meets it: one process, through a client library, over its pipes."""

import asyncio
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
import pytest_lsp
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pytest_lsp import ClientServerConfig, LanguageClient, client_capabilities

pytestmark = pytest.mark.asyncio(loop_scope="module")

MODEL = """# data: heights.csv
model {
  for (i in 1:length(y)) { y[i] ~ dnorm(mu, tau) }
  mu ~ dnorm(0, 0.01)
  tau ~ dgamma(2, 3)
  next.y ~ dnorm(mu, tau)
}
"""
NAMES = """function twice(x) { return 2 * x }
distribution x ~ dwait(rate) { x ~ dexp(rate) }
model {
  for (i in 1:2) { x[i] ~ dnorm(twice(x = sd), sd = sd) } # x and sd
  for (i in 1:3) { z[i] <- pwait(x[1], logit_p) }
  sd ~ dwait(rate = 1)
  logit(p) ~ dnorm(0, 1)
}
"""
MOST_POLLS = 6000
_numbers = count()


@pytest_lsp.fixture(
    scope="module", config=ClientServerConfig([sys.executable, "-m", "bmodel", "lsp"])
)
async def client(lsp_client: LanguageClient):
    await lsp_client.initialize_session(
        types.InitializeParams(client_capabilities("visual-studio-code"))
    )
    yield
    await lsp_client.shutdown_session()


@dataclass
class Buffer:
    """A file that is open in the editor. In `at`, a | marks the cursor in a part of its text."""

    client: LanguageClient
    path: Path
    text: str
    version: int = 1

    @property
    def name(self):
        return types.TextDocumentIdentifier(self.path.as_uri())

    def type(self, text):
        self.text = text
        self.version += 1
        self.client.diagnostics.pop(self.name.uri, None)
        self.client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(self.version, self.name.uri),
                [types.TextDocumentContentChangeWholeDocument(text)],
            )
        )

    def at(self, marked):
        before = self.text[: self.text.index(marked.replace("|", "")) + marked.index("|")]
        column = len(before.rpartition("\n")[2].encode("utf-16-le")) // 2
        return {"text_document": self.name, "position": types.Position(before.count("\n"), column)}

    def covered(self, span):
        line = self.text.split("\n")[span.start.line].encode("utf-16-le")
        return line[2 * span.start.character : 2 * span.end.character].decode("utf-16-le")

    async def mistakes(self, number):
        """Wait until so many are shown."""
        for _ in range(MOST_POLLS):
            shown = self.client.diagnostics.get(self.name.uri)
            if shown is not None and len(shown) == number:
                return shown
            await asyncio.sleep(0.02)
        pytest.fail(f"it shows {shown}")

    async def hover(self, marked):
        for _ in range(MOST_POLLS):
            answer = await self.client.text_document_hover_async(
                types.HoverParams(**self.at(marked))
            )
            if answer is None or "still being" not in answer.contents.value:
                break
            await asyncio.sleep(0.1)
        return answer and answer.contents.value

    async def choices(self, marked):
        params = types.CompletionParams(**self.at(marked))
        return {
            each.label: each for each in await self.client.text_document_completion_async(params)
        }

    async def renamed(self, marked, name):
        params = types.RenameParams(**self.at(marked), new_name=name)
        edits = (await self.client.text_document_rename_async(params)).changes[self.name.uri]
        lines = self.text.split("\n")
        for edit in reversed(edits):
            start, end = edit.range.start, edit.range.end
            line = lines[start.line]
            lines[start.line] = line[: start.character] + edit.new_text + line[end.character :]
        return "\n".join(lines)


@pytest.fixture
def edit(client, tmp_path):
    (tmp_path / "heights.csv").write_text("y,unused\n1.5,0\nNA,0\n2.5,0\n")
    buffers = []

    def open_file(text, suffix=".bmodel"):
        buffer = Buffer(client, tmp_path / f"model {next(_numbers)}{suffix}", "")
        item = types.TextDocumentItem(buffer.name.uri, "bmodel", 1, "")
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        buffer.type(text)
        buffers.append(buffer)
        return buffer

    yield open_file
    for buffer in buffers:
        client.text_document_did_close(types.DidCloseTextDocumentParams(buffer.name))


async def test_every_mistake_shows_and_goes_when_it_is_mended(edit):
    text = MODEL.replace("(mu, tau) }", "(mean, tau) }").replace("0, 0.01", "0 0.01")
    file = edit(
        text.replace("tau ~ dgamma", "/* \U0001f600\f */ tau ~ dgama").replace("\n", "\r\n")
    )
    shown = {file.covered(each.range): each for each in await file.mistakes(3)}
    assert {text: each.code for text, each in shown.items()} == {
        "0.01": "syntax",
        "dgama(2, 3)": "undefined",
        "mean": "undefined",
    }
    assert "Did you mean dgamma?" in shown["dgama(2, 3)"].message
    file.type(MODEL)
    assert "unknown" in await file.hover("m|u ~")
    assert not await file.mistakes(0)


async def test_the_data_are_checked_again_when_their_file_changes(edit, client, tmp_path):
    file = edit(MODEL.replace("dnorm(mu, tau) }", "dpois(tau) }"))
    (mistake,) = await file.mistakes(1)
    assert "1.5" in mistake.message
    assert mistake.range.start.line == 2
    (tmp_path / "heights.csv").write_text("y\n1\n2\n")
    event = types.FileEvent((tmp_path / "heights.csv").as_uri(), types.FileChangeType.Changed)
    client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
    assert not await file.mistakes(0)


@pytest.mark.parametrize(
    ("first_line", "place", "words"),
    [
        ("# data: hieghts.csv", "hieghts.csv", "Did you mean heights.csv?"),
        ("# Data: heights.csv, bad.R", "bad.R", "bad.R:2:"),
        ("# data: folder.d", "folder.d", "not a plain file"),
        ('import "bad.bmodel"', 'import "bad.bmodel"', "bad.bmodel:1:"),
    ],
)
async def test_a_mistake_in_another_file_shows_where_that_is_named(
    edit, tmp_path, first_line, place, words
):
    (tmp_path / "bad.R").write_text("a <- 1\nb <- c(1 2)")
    (tmp_path / "bad.bmodel").write_text("function f(x) { return }")
    (tmp_path / "folder.d").mkdir()
    file = edit(MODEL.replace("# data: heights.csv", first_line))
    (mistake,) = await file.mistakes(1)
    assert file.covered(mistake.range) == place
    assert words in mistake.message


async def test_a_comment_settles_the_dialect(edit):
    text = "# data: n=4\nmodel { for (i in 2:n-1) { a[i] ~ dnorm(0, 1) } }"
    file = edit(text, ".bug")
    assert '"# dialect: openbugs"' in (await file.mistakes(1))[0].message
    file.type(f"# dialect: OpenBUGS\n{text}")
    assert "a vector of length 3" in await file.hover("|a[i]")


async def test_saving_tries_to_start_a_chain(edit, client):
    file = edit("# data: y=5\nmodel { y ~ dunif(0, top)  top ~ dunif(0, 1) }")
    client.text_document_did_save(types.DidSaveTextDocumentParams(file.name))
    assert "y" in (await file.mistakes(1))[0].message


async def test_hover(edit):
    file = edit(MODEL)
    law = await file.hover("dn|orm")
    assert "precision" in law
    assert "log(tau)/2 - tau*(x - mean)^2/2" in law
    assert "y: a vector of length 3, observed, with 1 unknown" in await file.hover("|y[i]")
    assert "tau | rest ~ dgamma(2 + " in await file.hover("tau| ~")
    assert "No data depend on it" in await file.hover("next|.y")
    assert "loop over 1:length(y)" in await file.hover("y[|i]")
    assert await file.hover("heig|hts") is None
    file.type(MODEL.replace("heights.csv", "from Galton (1886), see galton.csv"))
    assert "name the data in a comment" in await file.hover("tau| ~")


async def test_completion_suits_the_place(edit):
    file = edit(NAMES)
    await file.mistakes(0)
    file.type(NAMES.replace("  sd ~", "  a ~ car.n\n  b <- ex\n  lo\n  c ~ dnorm(0, \n  sd ~"))
    laws = await file.choices("car.n|")
    assert laws["dnorm"].detail == "dnorm(mean, tau)"
    assert file.covered(laws["car.normal"].text_edit.range) == "car.n"
    assert "dwait" in laws
    assert not {"exp", "sd"} & set(laws)
    operands = set(await file.choices("<- ex|"))
    assert {"exp", "twice", "z", "b"} <= operands
    assert not {"ex", "dnorm", "for"} & operands
    starts = set(await file.choices("  lo|\n"))
    assert {"for", "logit", "z"} <= starts
    assert "exp" not in starts
    assert "var = " in await file.choices("c ~ dnorm(0, |")
    assert not await file.choices("# x a|nd")


@pytest.mark.parametrize(
    ("typed", "label", "parameter", "words"),
    [
        ("a ~ dnorm(m[i, j], ", "dnorm(mean, tau)", "tau", "precision"),
        ("a ~ dnorm(f(1, 2) + b[1, ", "dnorm(mean, tau)", "mean", "a number"),
        ("a ~ dnorm(0, # a, b)\n sd = ", "dnorm(mean, sd = sd)", "sd = sd", ""),
        ("a ~ dgamma(rate = 1, ", "dgamma(shape, rate)", "shape", "positive"),
        ("a <- pnorm(1, 0, ", "pnorm(x, mean, tau)", "tau", "precision"),
        ("a ~ dnorm(0, pow(s, ", "pow(x, power)", "power", ""),
        ("a ~ dnorm(0, 1) T(0, ", "T(lower, upper)", "upper", ""),
    ],
)
async def test_signature_help(edit, client, typed, label, parameter, words):
    file = edit(f"model {{ {typed}")
    params = types.SignatureHelpParams(**file.at(f"{typed}|"))
    answer = await client.text_document_signature_help_async(params)
    signature = answer.signatures[answer.active_signature]
    active = signature.parameters[answer.active_parameter]
    assert (signature.label, signature.label[slice(*active.label)]) == (label, parameter)
    assert words in (active.documentation or "")


async def test_definitions_and_references_follow_scopes(edit, client, tmp_path):
    (tmp_path / "shared.bmodel").write_text("\nfunction half(x) { return x / 2 }")
    file = edit(NAMES.replace("model {", 'import "shared.bmodel" model { h ~ dhalfnorm(half(1))'))

    async def definition(marked):
        params = types.DefinitionParams(**file.at(marked))
        (place,) = await client.text_document_definition_async(params)
        return place.uri.rpartition("/")[2], place.range.start

    assert (await definition("pwait(|x"))[1] == file.at("|x[i]")["position"]
    assert (await definition("2 * |x"))[1] == file.at("twice(|x)")["position"]
    assert (await definition("|pwait"))[1] == file.at("|dwait(rate)")["position"]
    assert (await definition("|logit_p"))[1] == file.at("logit(|p)")["position"]
    assert await definition("|half(1)") == ("shared.bmodel", types.Position(1, 0))
    assert (await definition("|dhalfnorm"))[0] == "continuous.bmodel"
    params = types.ReferenceParams(types.ReferenceContext(True), **file.at("z[|i]"))
    places = await client.text_document_references_async(params)
    assert [each.range.start.line for each in places] == [4, 4]


@pytest.mark.parametrize(
    ("marked", "name", "changes"),
    [
        ("|sd ~", "s", {"x = sd), sd = sd": "x = s), sd = s", "sd ~": "s ~"}),
        ("|x[i]", "w", {"x[": "w["}),
        ("2 * |x", "v", {"twice(x": "twice(v", "2 * x": "2 * v"}),
        ("z[|i]", "k", {"(i in 1:3) { z[i]": "(k in 1:3) { z[k]"}),
        ("logit(|p)", "q", {"logit_p": "logit_q", "logit(p)": "logit(q)"}),
        ("sd ~ d|wait", "dlife", {"wait": "life"}),
        ("dexp(|rate", "r", {"rate": "r"}),
    ],
)
async def test_rename(edit, marked, name, changes):
    expected = NAMES
    for old, new in changes.items():
        expected = expected.replace(old, new)
    assert await edit(NAMES).renamed(marked, name) == expected


@pytest.mark.parametrize(
    ("text", "marked", "name", "words"),
    [
        (MODEL, "|y[i]", "height", "in the data"),
        (MODEL, "|mu ~", "unused", "already has a meaning"),
        (MODEL, "|mu ~", "i", "already has a meaning"),
        (MODEL, "y[|i]", "tau", "already has a meaning"),
        (MODEL, "|mu ~", "a b", "not a name"),
        (MODEL, "|dgamma", "dg", "not defined in this file"),
        (MODEL + "Inits\nlist(mu = 1)", "|mu ~", "m", "initial values"),
        (MODEL + "(", "|mu ~", "m", "mend the syntax"),
        (NAMES, "|twice", "exp", "already has a meaning"),
        (NAMES, "dexp(|rate", "lower", "already has a meaning"),
    ],
    ids=range(10),
)
async def test_a_rename_that_would_change_the_model_is_refused(edit, text, marked, name, words):
    with pytest.raises(JsonRpcException, match=words):
        await edit(text).renamed(marked, name)


async def test_formatting(edit, client):
    file = edit("model{\r\na<-1}")
    params = types.DocumentFormattingParams(file.name, types.FormattingOptions(2, True))
    (change,) = await client.text_document_formatting_async(params)
    assert change.new_text == "model {\r\n  a <- 1\r\n}\r\n"
    assert change.range == types.Range(types.Position(0, 0), types.Position(1, 5))
    file.type("model{\na<-}")
    assert not await client.text_document_formatting_async(params)
