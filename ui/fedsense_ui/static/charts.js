// Draws each element's data-chart with uPlot, in the page's own colours.

const HEIGHT = 230;
const COLOURS = 6;
// Months by name, since 3/1 is another day in another country. For each least step in seconds: a
// tick, then what is added under it at a new year, month, day, hour, minute and second.
const DAY = "\n{D} {MMM}";
const DATES = [
  [28 * 86400, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [86400, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", DAY, null, DAY, null, null, null, 1],
  [0, "{HH}:{mm}:{ss}", DAY, null, DAY, null, null, null, 1],
];
const drawn = new Map();
const figures = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 4 });
const ticks = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 4 });

const resizing = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    drawn.get(target)?.plot.setSize({ width: target.clientWidth, height: HEIGHT });
  }
});

// A canvas cannot read light-dark(), so the element resolves it.
function colour(element, name) {
  element.style.outlineColor = `var(${name})`;
  return getComputedStyle(element).outlineColor;
}

function options(element, { lines, xLabel, isTime, yRange, spanGaps, data }) {
  const axis = {
    stroke: colour(element, "--muted"),
    font: `12px ${getComputedStyle(element).fontFamily}`,
    ticks: { show: false },
    grid: { stroke: colour(element, "--rule"), width: 1 },
  };
  const wholeSteps = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].flatMap((ten) => [ten, 2 * ten, 5 * ten]);
  const alone = data[0].length === 1 && !isTime;
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [10, 12, 0, 0],
    cursor: { y: false },
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    scales: {
      x: { time: isTime, ...(alone && { range: [data[0][0] - 1, data[0][0] + 1] }) },
      y: yRange ? { range: yRange } : {},
    },
    axes: [
      { ...axis, grid: { show: false }, ...(isTime ? { values: DATES, space: 70 } : { incrs: wholeSteps, size: 28 }) },
      { ...axis, size: 52, values: (_, values) => values.map(ticks.format) },
    ],
    series: [
      { label: xLabel, ...(isTime && { value: "{D} {MMM} {YYYY} {HH}:{mm}" }) },
      ...lines.map(({ label, baseline }, index) => {
        const stroke = colour(element, baseline ? "--edge" : `--line-${(index % COLOURS) + 1}`);
        return {
          label,
          stroke,
          spanGaps,
          width: data[0].length > 200 || baseline ? 1.25 : 2,
          dash: baseline ? [6, 5] : undefined,
          points: { show: data[0].length <= (baseline ? 1 : 30), size: 5, fill: stroke },
          value: (_, value) => (value === null ? "" : figures.format(value)),
        };
      }),
    ],
  };
}

export function drawCharts(again = false) {
  for (const [element, { plot, source }] of drawn) {
    if (again || !element.isConnected || element.dataset.chart !== source) {
      plot.destroy();
      resizing.unobserve(element);
      drawn.delete(element);
    }
  }
  for (const element of document.querySelectorAll("[data-chart]")) {
    if (drawn.has(element)) continue;
    const source = element.dataset.chart;
    const chart = JSON.parse(source);
    drawn.set(element, { source, plot: new uPlot(options(element, chart), chart.data, element) });
    resizing.observe(element);
  }
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawCharts(true));
document.fonts.ready.then(() => drawCharts(true));
