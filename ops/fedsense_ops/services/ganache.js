// Runs Ganache from its library: its command line would show the secret path to every local user.
const inPackage = (path) => require(`${process.env.GANACHE_PACKAGE}/${path}`);
const LevelDown = inPackage("node_modules/leveldown");
const secp256k1 = inPackage("node_modules/secp256k1");
const { startClock } = require("./ganache-clock.js");
const endpoint = new URL(process.env.GANACHE_URL);

const TRIE_PREFIX = "!T!";
const MOST_NODES_KEPT = 50_000;

const isNode = ({ key, value }) => value && key.toString("latin1").startsWith(TRIE_PREFIX);

// Ganache reads and writes its state trie on disk, node by node, for every account of a settlement.
// Nothing refers to a new node until its block is saved, so nodes go to disk with the next block.
class TrieCachingStore extends LevelDown {
  #nodes = new Map();
  #unwritten = [];
  #writing = Promise.resolve();

  #keep(key, value) {
    this.#nodes.set(key.toString("latin1"), Buffer.from(value));
  }

  _get(key, options, done) {
    const kept = this.#nodes.get(key.toString("latin1"));
    if (kept) return queueMicrotask(() => done(null, Buffer.from(kept)));
    super._get(key, options, (error, value) => {
      const isNew = !this.#nodes.has(key.toString("latin1"));
      const hasRoom = this.#nodes.size <= MOST_NODES_KEPT;
      if (isNew && hasRoom && isNode({ key, value })) this.#keep(key, value);
      done(error, value);
    });
  }

  _put(key, value, options, done) {
    this._batch([{ type: "put", key, value }], options, done);
  }

  // Blocks are saved in a chained batch, which leveldown would write without calling `_batch`.
  _chainedBatch() {
    return Object.getPrototypeOf(LevelDown.prototype)._chainedBatch.call(this);
  }

  _batch(operations, options, done) {
    for (const { key, value } of operations.filter(isNode)) this.#keep(key, value);
    this.#unwritten.push(...operations.filter(isNode));
    const others = operations.filter((operation) => !isNode(operation));
    if (!others.length) return queueMicrotask(done);
    // One at a time, so that no block gets to the disk before its nodes.
    this.#writing = this.#writing.then(() => this.#write(others)).then(done);
  }

  // A block is one batch, and Ganache answers for its transaction once the batch is synced.
  async #write(others) {
    const nodes = this.#unwritten.splice(0);
    const batch = [...nodes, ...others];
    const error = await new Promise((done) => super._batch(batch, { sync: true }, done));
    if (error) this.#unwritten.unshift(...nodes);
    if (this.#nodes.size > MOST_NODES_KEPT && !this.#unwritten.length) this.#nodes.clear();
    return error;
  }
}

// Changes the exports of the bundled module whose source holds `mark`, before Ganache loads it.
function amend(mark, change) {
  const { modules } = inPackage("dist/node/0.js");
  const id = modules.findIndex((load) => `${load}`.includes(mark));
  const load = modules[id];
  modules[id] = (module, exports, require) => {
    load(module, exports, require);
    change(exports);
  };
}

// Ganache ships libsecp256k1, but its `ecrecover` uses a library in pure JavaScript, on which a
// settlement would spend a third of its time.
amend("=function recoverPublicKey(", (exports) => {
  exports.recoverPublicKey = (hash, signature, recovery, compressed = false) =>
    secp256k1.ecdsaRecover(signature, recovery, hash, compressed);
});

// Two aids to debugging would look at every instruction: Solidity's `console.log`, and a list of
// storage keys for `debug_storageRangeAt`. Traces and gas estimates still do.
amend("class AsyncEventEmitter extends", ({ AsyncEventEmitter: { prototype } }) => {
  const { on } = prototype;
  prototype.on = function (event, listener) {
    const isAid = event === "step" && /maybeGetLogs|hashedKey/.test(listener);
    return isAid ? this : on.call(this, event, listener);
  };
});

const store = new TrieCachingStore(process.env.GANACHE_DATABASE);
const server = require(process.env.GANACHE_PACKAGE).server({
  // Ganache lets any caller, from any web origin, rewrite the chain. Only the path keeps them out.
  server: { rpcEndpoint: endpoint.pathname, ws: false },
  chain: { hardfork: "shanghai", chainId: 1337, networkId: 1337 },
  database: { db: store },
  wallet: { totalAccounts: 0, lock: true },
  logging: { quiet: true },
});

async function serve() {
  const saveTime = await startClock(server.provider, store);
  const stop = () => saveTime().then(() => server.close());
  process.once("SIGTERM", () => stop().finally(() => process.exit()));
  await server.listen(Number(endpoint.port), endpoint.hostname);
}

serve().catch((error) => {
  console.error(error.message);
  process.exit(1);
});
