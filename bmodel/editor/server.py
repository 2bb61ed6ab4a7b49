"""The language server, which speaks the Language Server Protocol on standard input and output."""

import asyncio
import gc
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path

from bmodel.api.libraries import standard_library
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.editor.checking import TextCheck
from bmodel.editor.completion import WORD_AT_END, completions
from bmodel.editor.cursor import code_before, open_call
from bmodel.editor.diagnostics import diagnostic
from bmodel.editor.drafts import Draft
from bmodel.editor.hover import described
from bmodel.editor.positions import Lines
from bmodel.editor.renaming import check_renamable, renamed
from bmodel.editor.signatures import signature_help
from bmodel.editor.symbols import Mention, mention_at
from bmodel.grammar.errors import ModelError
from bmodel.grammar.formatting import format_text
from bmodel.grammar.lexing import source_of
from bmodel.grammar.source import Span
from bmodel.stdlib import distribution
from bmodel.version import VERSION

SWITCH_SECONDS = 0.001  # for which a check on another thread may hold up each step of an answer
OBJECTS_BETWEEN_COLLECTIONS = 100_000  # by default, one parse sets off dozens
AtCursor = (
    types.HoverParams
    | types.DefinitionParams
    | types.ReferenceParams
    | types.PrepareRenameParams
    | types.RenameParams
)


class Server(LanguageServer):
    """Holds the latest draft of each open file."""

    def __init__(self) -> None:
        super().__init__("bmodel", VERSION, types.TextDocumentSyncKind.Full)
        self.drafts: dict[str, Draft] = {}
        self.checks: set[asyncio.Task[None]] = set()

    def renew(self, uri: str, is_saved: bool) -> None:
        """Take a file's present text, and begin to check it."""
        document = self.workspace.get_text_document(uri)
        source = source_of(document.source, document.path)
        if previous := self.drafts.get(uri):
            previous.abandon()
        draft = Draft(uri, document.version, source, self.lines_of(source.text), previous)
        self.drafts[uri] = draft
        check = asyncio.create_task(draft.check(self.publish, is_saved))
        self.checks.add(check)  # the loop itself keeps no hold on a task
        check.add_done_callback(self.checks.discard)

    def renew_readers_of(self, uri: str) -> None:
        """Check again each model that has this file as its data, or that may import it."""
        path = os.path.realpath(self.workspace.get_text_document(uri).path)
        for draft in list(self.drafts.values()):
            if (text := draft.recent_text) and draft.uri != uri:
                is_data = any(os.path.realpath(each.text) == path for each in text.sources)
                if is_data or (text.parsed.program.imports and path.endswith(".bmodel")):
                    self.renew(draft.uri, is_saved=False)

    def lines_of(self, text: str) -> Lines:
        return Lines(text, self.workspace.position_codec)

    def publish(self, draft: Draft, text: TextCheck, mistakes: list[ModelError]) -> None:
        found = [diagnostic(each, text, draft.lines) for each in mistakes]
        params = types.PublishDiagnosticsParams(draft.uri, found, draft.version)
        self.text_document_publish_diagnostics(params)

    async def word_at(self, params: AtCursor) -> tuple[Draft, TextCheck, Mention | None]:
        draft = self.drafts[params.text_document.uri]
        text = await draft.text()
        return draft, text, mention_at(text.mentions, draft.lines.place(params.position))

    async def library_of(self, draft: Draft) -> Library:
        return (draft.recent_text or await draft.text()).library


server = Server()


def serve() -> None:
    """Answer an editor until it leaves."""
    standard_library().distribution_names()  # reads the shipped definitions, once
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    sys.setswitchinterval(SWITCH_SECONDS)
    output = sys.stdout.buffer
    try:
        with redirect_stdout(sys.stderr):  # a stray print would break the protocol
            server.start_io(stdout=output)
    finally:
        for draft in server.drafts.values():
            draft.abandon()


# Files


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def opened(params: types.DidOpenTextDocumentParams) -> None:
    server.renew(params.text_document.uri, is_saved=True)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def changed(params: types.DidChangeTextDocumentParams) -> None:
    server.renew(params.text_document.uri, is_saved=False)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def saved(params: types.DidSaveTextDocumentParams) -> None:
    server.renew(params.text_document.uri, is_saved=True)
    server.renew_readers_of(params.text_document.uri)


@server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def changed_on_disk(params: types.DidChangeWatchedFilesParams) -> None:
    for change in params.changes:
        server.renew_readers_of(change.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(params: types.DidCloseTextDocumentParams) -> None:
    uri = params.text_document.uri
    server.drafts.pop(uri).abandon()
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))


# Typing


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["~"]))
async def complete(params: types.CompletionParams) -> list[types.CompletionItem]:
    draft = server.drafts[params.text_document.uri]
    place = draft.lines.place(params.position)
    code = code_before(draft.source.text, place)
    if code is None:
        return []
    before = WORD_AT_END.sub("", code, count=1)
    start = place - len(code) + len(before)
    library = await server.library_of(draft)
    items = list(completions(draft.source, start, before, library, draft.data_names))
    if "." in code[len(before) :]:  # an editor's own idea of a word may end at a dot
        for item in items:
            item.text_edit = types.TextEdit(draft.lines.range(start, place), item.label)
    return items


@server.feature(types.TEXT_DOCUMENT_SIGNATURE_HELP, types.SignatureHelpOptions(["(", ","], ["="]))
async def show_signature(params: types.SignatureHelpParams) -> types.SignatureHelp | None:
    draft = server.drafts[params.text_document.uri]
    call = open_call(code_before(draft.source.text, draft.lines.place(params.position)) or "")
    return signature_help(call, await server.library_of(draft)) if call else None


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
async def lay_out(params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    draft = server.drafts[params.text_document.uri]
    text = server.workspace.get_text_document(draft.uri).source  # with its own line ends
    try:
        formatted = format_text(text, draft.source.name)
    except ModelError:  # it is shown already, and saving must not fail for it
        return []
    whole = draft.lines.range(0, len(draft.source.text))
    return [] if formatted == text else [types.TextEdit(whole, formatted)]


# Names


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def hover(params: types.HoverParams) -> types.Hover | None:
    draft, text, mention = await server.word_at(params)
    if not mention or not (words := described(mention, text, draft.data, draft.conditionals)):
        return None
    # The fence is longer than any in the user's own text, which therefore stays text.
    fence = "`" * max([2, *map(len, re.findall("`+", words))]) + "`"
    content = types.MarkupContent(types.MarkupKind.Markdown, f"{fence}text\n{words}\n{fence}")
    return types.Hover(content, _range_of(draft, mention.span))


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
async def find_definition(params: types.DefinitionParams) -> list[types.Location]:
    draft, text, mention = await server.word_at(params)
    if mention is None:
        return []
    symbol = mention.symbol
    if own := [each for each in text.mentions if each.symbol == symbol and each.defines]:
        return [types.Location(draft.uri, _range_of(draft, each.span)) for each in own]
    if not symbol.is_called or not (defined := text.library.defined(symbol.name)):
        return []
    span = defined.syntax.span
    is_shipped = symbol.name not in text.library.own
    folder = Path(distribution.__file__).parent
    path = folder / Path(span.source.name).name if is_shipped else Path(span.source.name)
    where = server.lines_of(span.source.text).range(span.start, span.start)
    return [types.Location(from_fs_path(os.path.abspath(path)) or draft.uri, where)]


@server.feature(types.TEXT_DOCUMENT_REFERENCES)
async def find_references(params: types.ReferenceParams) -> list[types.Location]:
    draft, text, mention = await server.word_at(params)
    return [
        types.Location(draft.uri, _range_of(draft, each.span))
        for each in text.mentions
        if mention and each.symbol == mention.symbol
        if params.context.include_declaration or not each.defines
    ]


@server.feature(types.TEXT_DOCUMENT_PREPARE_RENAME)
async def prepare_rename(
    params: types.PrepareRenameParams,
) -> types.PrepareRenamePlaceholder | None:
    draft, text, mention = await server.word_at(params)
    if mention is None:
        return None
    with _refusing():
        check_renamable(text, mention.symbol)
    return types.PrepareRenamePlaceholder(_range_of(draft, mention.span), mention.symbol.name)


@server.feature(types.TEXT_DOCUMENT_RENAME)
async def rename(params: types.RenameParams) -> types.WorkspaceEdit | None:
    draft, text, mention = await server.word_at(params)
    if mention is None:
        return None
    with _refusing():
        words = renamed(text, mention.symbol, params.new_name)
    edits = [types.TextEdit(_range_of(draft, span), word) for span, word in words]
    return types.WorkspaceEdit({draft.uri: edits})


def _range_of(draft: Draft, span: Span) -> types.Range:
    return draft.lines.range(span.start, span.end)


@contextmanager
def _refusing() -> Iterator[None]:
    """Answer a request with a mistake's message, which the editor shows."""
    try:
        yield
    except ModelError as error:
        raise JsonRpcException(error.message, types.LSPErrorCodes.RequestFailed.value) from None
