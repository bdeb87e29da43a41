// Runs Ganache from its library: its command line would show the secret path to every local user.
const ganache = require(process.env.GANACHE_PACKAGE);
const endpoint = new URL(process.env.GANACHE_URL);

const server = ganache.server({
  // Ganache lets any caller, from any web origin, rewrite the chain. Only the path keeps them out.
  server: { rpcEndpoint: endpoint.pathname, ws: false },
  chain: { hardfork: "shanghai", chainId: 1337, networkId: 1337 },
  database: { dbPath: process.env.GANACHE_DATABASE },
  wallet: { totalAccounts: 0, lock: true },
  logging: { quiet: true },
});

process.once("SIGTERM", () => server.close().finally(() => process.exit()));
server.listen(Number(endpoint.port), endpoint.hostname).catch((error) => {
  console.error(error.message);
  process.exit(1);
});
