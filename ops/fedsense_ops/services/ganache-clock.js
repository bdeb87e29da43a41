// The chain's time passes only while it runs, whatever the machine's clock does. So a dispute window
// closes neither by a jump of that clock nor while nobody could reach the chain.
const { promisify } = require("node:util");

// In the chain's own database, so that a backup holds it.
const SAVED_TIME = "fedsense:time";
const SAVE_EVERY_MS = 60_000;

// Resumes the time, and returns a function that saves it.
exports.startClock = async (provider, store) => {
  const call = (method, ...params) => provider.request({ method, params });
  const latest = await call("eth_getBlockByNumber", "latest", false);
  const saved = await promisify(store.get)
    .call(store, SAVED_TIME, { asBuffer: true })
    .catch(() => 0); // None has been saved yet.

  // Ganache stamps a block with `Date.now()`, plus an offset that `evm_setTime` and the like change.
  const origin = Math.max(Number(latest.timestamp) * 1000, Number(saved)) - performance.now();
  Date.now = () => Math.round(origin + performance.now());

  const save = async () => {
    const offset = await call("evm_increaseTime", 0);
    await promisify(store.put).call(store, SAVED_TIME, `${Date.now() + offset * 1000}`);
  };
  setInterval(() => save().catch((error) => console.error(error.message)), SAVE_EVERY_MS);
  return save;
};
