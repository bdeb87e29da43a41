#!/usr/bin/env node
// npm's solc behind the two commands that py-solc-x uses. `solcjs` adds noise to its output.
const fs = require("node:fs");
const solc = require("solc");

function readImport(path) {
  return { contents: fs.readFileSync(require.resolve(path), "utf8") };
}

if (process.argv.includes("--version")) {
  console.log(`Version: ${solc.version()}`);
} else {
  console.log(solc.compile(fs.readFileSync(0, "utf8"), { import: readImport }));
}
