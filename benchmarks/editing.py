"""How long `bmodel lsp` takes to answer on a model of 500 lines, as a client sees it.

Each request is timed straight after a key, and again while the server works in the background.
"""

import asyncio
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from lsprotocol import types
from pygls.lsp.client import LanguageClient

REGRESSIONS = 62  # of eight lines each
ROWS = 100
REPEATS = 20


def model_text(edit: int) -> str:
    lines = ["# data: data.csv", "model {", f"  shift <- {edit}"]
    for k in range(REGRESSIONS):
        lines += [
            f"  # Outcome {k}",
            "  for (i in 1:length(x)) {",
            f"    y{k}[i] ~ dnorm(mu{k}[i], tau{k})",
            f"    mu{k}[i] <- a{k} + b{k} * (x[i] - shift)",
            "  }",
            f"  a{k} ~ dnorm(0, 0.001)",
            f"  b{k} ~ dnorm(0, 0.001)",
            f"  tau{k} ~ dgamma(1, 1)",
        ]
    return "\n".join([*lines, "}\n"])


def data_text() -> str:
    rows = [["x", *(f"y{k}" for k in range(REGRESSIONS))]]
    rows += [[str(row * (k + 1) % 17) for k in range(REGRESSIONS + 1)] for row in range(ROWS)]
    return "\n".join(map(",".join, rows))


def requests(file: types.TextDocumentIdentifier) -> dict[str, Any]:
    line = 5 + 8 * (REGRESSIONS - 1)  # the last y[i] ~ dnorm(mu[i], tau)

    def at(column: int) -> dict[str, Any]:
        return {"text_document": file, "position": types.Position(line, column)}

    return {
        "completion": types.CompletionParams(**at(29)),
        "signatureHelp": types.SignatureHelpParams(**at(29)),
        "hover": types.HoverParams(**at(15)),
        "definition": types.DefinitionParams(**at(29)),
        "references": types.ReferenceParams(types.ReferenceContext(True), **at(29)),
        "rename": types.RenameParams(**at(29), new_name="precision"),
    }


async def measure(folder: Path) -> dict[tuple[str, str], list[float]]:
    (folder / "data.csv").write_text(data_text())
    file = types.TextDocumentIdentifier((folder / "model.bmodel").as_uri())
    client = LanguageClient("benchmark", "1")
    published: asyncio.Queue[int] = asyncio.Queue()
    seconds = defaultdict(list)
    version = 0

    @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def note(params: types.PublishDiagnosticsParams) -> None:
        assert not params.diagnostics, params.diagnostics
        published.put_nowait(params.version)

    def change() -> float:
        nonlocal version
        version += 1
        whole = types.TextDocumentContentChangeWholeDocument(model_text(version))
        name = types.VersionedTextDocumentIdentifier(version, file.uri)
        client.text_document_did_change(types.DidChangeTextDocumentParams(name, [whole]))
        return time.perf_counter()

    async def diagnostics() -> None:
        while await published.get() != version:
            pass

    async def ask(name: str, params: Any, when: str) -> None:
        began = time.perf_counter()
        assert await client.protocol.send_request_async(f"textDocument/{name}", params)
        seconds[name, when].append(time.perf_counter() - began)

    await client.start_io(sys.executable, "-m", "bmodel", "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    item = types.TextDocumentItem(file.uri, "bmodel", version, model_text(version))
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    await diagnostics()
    await diagnostics()
    for _ in range(REPEATS):
        began = change()
        for name in ("mistakes in the text", "mistakes against the data"):
            await diagnostics()
            seconds[name, "after a key"].append(time.perf_counter() - began)
        for name, params in requests(file).items():
            await ask(name, params, "while it derives conditionals")
        for name, params in requests(file).items():
            change()
            await ask(name, params, "after a key")
            await diagnostics()
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return seconds


def main() -> None:
    with TemporaryDirectory() as folder:
        seconds = asyncio.run(measure(Path(folder)))
    print(f"{'answer':27}{'when':31}median  slowest (ms)")
    for (name, when), times in sorted(seconds.items(), key=lambda pair: pair[0][1]):
        print(f"{name:27}{when:31}{1000 * median(times):6.0f}{1000 * max(times):9.0f}")


if __name__ == "__main__":
    main()
