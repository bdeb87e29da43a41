// Runs Ganache from its library: its command line would show the secret path to every local user.
const inPackage = (path) => require(`${process.env.GANACHE_PACKAGE}/${path}`);
const LevelDown = inPackage("node_modules/leveldown");
const secp256k1 = inPackage("node_modules/secp256k1");
const endpoint = new URL(process.env.GANACHE_URL);

const TRIE_PREFIX = "!T!";
const MOST_NODES_KEPT = 50_000;

// Ganache walks its state trie on disk, node by node, for every account of a settlement. A node's
// key is its hash, so one kept in memory can never be stale.
class TrieCachingStore extends LevelDown {
  #nodes = new Map();

  #keep(key, value) {
    const name = key.toString("latin1");
    if (!value || !name.startsWith(TRIE_PREFIX)) return;
    if (this.#nodes.size >= MOST_NODES_KEPT) this.#nodes.clear();
    this.#nodes.set(name, Buffer.from(value));
  }

  _get(key, options, done) {
    const kept = this.#nodes.get(key.toString("latin1"));
    if (kept) return queueMicrotask(() => done(null, Buffer.from(kept)));
    super._get(key, options, (error, value) => {
      this.#keep(key, value);
      done(error, value);
    });
  }

  _batch(operations, options, done) {
    for (const { key, value } of operations) this.#keep(key, value);
    super._batch(operations, options, done);
  }
}

// Ganache ships libsecp256k1, but its `ecrecover` uses a library in pure JavaScript, on which a
// settlement would spend a third of its time. This must run before Ganache is loaded.
function recoverSignersNatively() {
  const { modules } = inPackage("dist/node/0.js");
  const id = modules.findIndex((load) => `${load}`.includes("=function recoverPublicKey("));
  const load = modules[id];
  modules[id] = (module, exports, require) => {
    load(module, exports, require);
    exports.recoverPublicKey = (hash, signature, recovery, compressed = false) =>
      secp256k1.ecdsaRecover(signature, recovery, hash, compressed);
  };
}

recoverSignersNatively();
const server = require(process.env.GANACHE_PACKAGE).server({
  // Ganache lets any caller, from any web origin, rewrite the chain. Only the path keeps them out.
  server: { rpcEndpoint: endpoint.pathname, ws: false },
  chain: { hardfork: "shanghai", chainId: 1337, networkId: 1337 },
  database: { db: new TrieCachingStore(process.env.GANACHE_DATABASE) },
  wallet: { totalAccounts: 0, lock: true },
  logging: { quiet: true },
});

process.once("SIGTERM", () => server.close().finally(() => process.exit()));
server.listen(Number(endpoint.port), endpoint.hostname).catch((error) => {
  console.error(error.message);
  process.exit(1);
});
