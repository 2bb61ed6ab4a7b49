// Starts `bmodel lsp`, which does everything but the highlighting.

const { window, workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

async function start(watcher) {
  if (!workspace.isTrusted) return;
  const command = workspace.getConfiguration("bmodel").get("path");
  client = new LanguageClient(
    "bmodel",
    "bmodel",
    { command, args: ["lsp"] },
    { documentSelector: [{ language: "bmodel" }], synchronize: { fileEvents: watcher } },
  );
  try {
    await client.start();
  } catch {
    window.showErrorMessage(
      "bmodel lsp did not start. Install bmodel with its lsp extra, and set bmodel.path to it.",
    );
  }
}

async function deactivate() {
  if (client?.isRunning()) await client.stop();
}

async function activate(context) {
  // A model's data may be in a file of any name. The server knows which ones matter.
  const watcher = workspace.createFileSystemWatcher("**/*.*");
  context.subscriptions.push(
    watcher,
    workspace.onDidGrantWorkspaceTrust(() => start(watcher)),
    workspace.onDidChangeConfiguration(async (change) => {
      if (!change.affectsConfiguration("bmodel.path")) return;
      await deactivate();
      await start(watcher);
    }),
  );
  await start(watcher);
}

module.exports = { activate, deactivate };
