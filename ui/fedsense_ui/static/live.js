// Refreshes the elements marked data-live, in place.

const READERS_OWN = new Set(["open", "checked", "selected", "value"]);

// Leave alone what the reader has typed or opened, and what a chart has drawn.
const callbacks = {
  beforeAttributeUpdated(name, element) {
    if (name === "aria-busy") return !element.matches("button");
    const isReaders = element.matches("details, option, textarea, input:not([type=hidden])");
    return !(isReaders && READERS_OWN.has(name));
  },
  beforeNodeMorphed(shown, fresh) {
    if (!shown.dataset?.chart) return true;
    if (fresh.dataset?.chart) shown.dataset.chart = fresh.dataset.chart;
    return !fresh.dataset?.chart;
  },
};

const liveParts = () => [...document.querySelectorAll("[data-live]")];
const sourceOf = (part) => part.dataset.src ?? location.href;

async function refresh(source, prepare) {
  const response = await fetch(source, { headers: { "Fedsense-Live": "1" } });
  if (!response.ok) throw new Error(response.statusText);
  // Sent elsewhere: signed out, or the thing awaited is done.
  if (response.redirected) return location.assign(response.url);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  prepare(page);
  for (const part of liveParts().filter((each) => sourceOf(each) === source)) {
    const fresh = page.getElementById(part.id);
    if (fresh) Idiomorph.morph(part, fresh, { callbacks });
    else part.remove();
  }
}

export async function keepLive({ prepare, updated }) {
  while (liveParts().length) {
    const seconds = Math.min(...liveParts().map((part) => Number(part.dataset.live)));
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
    if (document.hidden) continue;
    const sources = [...new Set(liveParts().map(sourceOf))];
    const outcomes = await Promise.allSettled(sources.map((source) => refresh(source, prepare)));
    document.getElementById("offline").hidden = outcomes.every((each) => !each.reason);
    updated();
  }
}
