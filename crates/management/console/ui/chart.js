// Live charts of the samples that the API keeps.

import uPlot from "../vendor/uplot.js";
import { h } from "../core/dom.js";
import { compact, count, perSecond } from "../core/format.js";
import { locale, t } from "../core/i18n.js";
import { growth, rate, samples, total } from "../core/stats.js";
import { select } from "./fields.js";

/** @typedef {import("../core/view.js").View} View */
/** @typedef {{label: string, colour: string, values: (number | null)[], now: number | null}} Line */
/** @typedef {[name: string, label: string, colour: string]} Series */
/** `sampled` is any count with samples, and gives the time axis. @typedef {{sampled: [Stats, string], lines: Line[]}} Plot */

const HEIGHT = 150;
/** Seconds in all, and between samples. */
const RANGES = new Map([
  [120, 5],
  [600, 5],
  [3600, 60],
  [86_400, 600],
]);
const DEFAULT_AGE = 600;

/** @param {View} view */
function range(view) {
  const asked = Number(view.query.get("range"));
  const age = RANGES.has(asked) ? asked : DEFAULT_AGE;
  return { age, step: RANGES.get(age) ?? 0 };
}

/** The parameters that ask for samples. @param {View} view */
export function sampling(view) {
  const { age, step } = range(view);
  const prefixes = ["lengths", "msg_rates", "data_rates", "node_stats"];
  return Object.fromEntries(
    prefixes.flatMap((prefix) => [
      [`${prefix}_age`, age],
      [`${prefix}_incr`, step],
    ]),
  );
}

/** @param {View} view */
export function rangeSelect(view) {
  const labels = [t("Last 2 minutes"), t("Last 10 minutes"), t("Last hour"), t("Last day")];
  const choices = [...RANGES.keys()].map(
    (age, index) => /** @type {[string, string]} */ ([String(age), labels[index]]),
  );
  const control = select("range", choices, String(range(view).age));
  control.ariaLabel = t("Period of the charts");
  control.onchange = () => {
    view.remember({ range: control.value });
    view.refresh();
  };
  return control;
}

/** @type {(stats: Stats, series: Series[]) => Plot} */
export function ratePlot(stats, series) {
  const [first, second] = samples(stats, series[0][0]);
  const seconds = second ? (second.timestamp - first.timestamp) / 1000 : 1;
  const lines = series.map(([name, label, colour]) => {
    return { label, colour, values: growth(stats, name).map((gain) => gain / seconds), now: rate(stats, name) };
  });
  return { sampled: [stats, series[0][0]], lines };
}

/** @type {(stats: Stats, series: Series[]) => Plot} */
export function levelPlot(stats, series) {
  const lines = series.map(([name, label, colour]) => {
    const values = samples(stats, name).map(({ sample }) => sample);
    return { label, colour, values: values.slice(1), now: total(stats, name) };
  });
  return { sampled: [stats, series[0][0]], lines };
}

/**
 * @template T
 * @param {View} view
 * @param {import("../core/view.js").Watch<T>} watch
 * @param {(value: T) => Plot} plotOf
 * @param {{format: (value: number) => string, axis?: (value: number) => string, isWhole?: boolean}} units
 */
export function chart(view, watch, plotOf, { format, axis = compact, isWhole = false }) {
  const [legend, canvas] = [h("ul", "legend"), h("div", { class: "canvas", "aria-hidden": "true" })];
  /** @type {uPlot | undefined} */
  let drawn;
  /** @type {Line[]} */
  let lines = [];

  function drawLegend() {
    const index = drawn?.cursor.idx;
    const items = lines.map(({ label, colour, values, now }) => {
      const value = index == null ? now : (values[index] ?? null);
      return h("li", null, h("i", colour), label, h("strong", null, value === null ? "–" : format(value)));
    });
    legend.replaceChildren(...items);
  }

  watch.each((value) => {
    const plot = plotOf(value);
    const times = timesOf(view, plot);
    lines = plot.lines.map((line) => (line.values.length ? line : { ...line, values: times.map(() => 0) }));
    drawLegend();
    // A line that never leaves zero would only cover the first.
    const drawable = lines.map(({ values }, index) =>
      index === 0 || values.some(Boolean) ? values : times.map(() => null),
    );
    const data = [times, ...drawable];
    if (drawn) drawn.setData(data);
    else drawn = new uPlot(options(legend, canvas, { axis, isWhole }, drawLegend), data, canvas);
  });

  const resizing = new ResizeObserver(() => drawn?.setSize({ width: canvas.clientWidth, height: HEIGHT }));
  resizing.observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => watch.redraw(), { signal: view.signal });
  view.signal.addEventListener("abort", () => (resizing.disconnect(), drawn?.destroy()));
  return h("div", "chart", canvas, legend);
}

/** What has never seen a message has no samples, and is drawn as zeros up to now. @type {(view: View, plot: Plot) => number[]} */
function timesOf(view, { sampled }) {
  const times = samples(...sampled).map(({ timestamp }) => timestamp / 1000);
  const { age, step } = range(view);
  const idle = () => Array.from({ length: age / step }, (_, index) => Date.now() / 1000 - age + (index + 1) * step);
  return times.length ? times.slice(1) : idle();
}

/** Samples between two gaps, which no line shows. @type {(plot: uPlot, series: number) => number[]} */
const isolated = ({ data }, series) =>
  [...data[series].keys()].filter(
    (at) => data[series][at] != null && (data[series][at - 1] ?? data[series][at + 1]) == null,
  );

const clock = new Intl.DateTimeFormat(locale, { timeStyle: "short", hour12: false });
const clockWithSeconds = new Intl.DateTimeFormat(locale, { timeStyle: "medium", hour12: false });

/**
 * Colours are read from the page at each drawing, so they follow the theme.
 * @param {HTMLElement} legend
 * @param {HTMLElement} canvas
 * @param {{axis: (value: number) => string, isWhole: boolean}} units
 * @param {() => void} onCursor
 */
function options(legend, canvas, { axis, isWhole }, onCursor) {
  const colourOf = (/** @type {number} */ index) => getComputedStyle(legend.querySelectorAll("i")[index]).color;
  const common = {
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    stroke: () => getComputedStyle(canvas).color,
    ticks: { show: false },
  };
  /** @type {(plot: unknown, ticks: number[]) => string[]} */
  const times = (_, ticks) =>
    ticks.map((at) => (ticks[1] - ticks[0] < 60 ? clockWithSeconds : clock).format(at * 1000));
  /** @type {(plot: unknown, ticks: number[]) => string[]} */
  const amounts = (_, ticks) => ticks.map((tick) => (isWhole && !Number.isInteger(tick) ? "" : axis(tick)));
  /** @type {(plot: unknown, min: number, max: number | null) => number[]} */
  const fromZero = (_, __, max) => [0, (max || 1) * 1.1];
  const line = (/** @type {unknown} */ _, /** @type {number} */ index) => ({
    stroke: () => colourOf(index),
    fill: () => colourOf(index).replace(")", ", 0.07)"),
    width: 1.5,
    points: { show: true, size: 4, fill: () => colourOf(index), filter: isolated },
  });
  return {
    width: canvas.clientWidth,
    height: HEIGHT,
    padding: [8, 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    hooks: { setCursor: [onCursor] },
    scales: { y: { range: fromZero } },
    series: [{}, ...[...legend.children].map(line)],
    axes: [
      { ...common, size: 24, space: 64, grid: { show: false }, values: times },
      { ...common, size: 50, grid: { width: 1, stroke: () => getComputedStyle(canvas).borderColor }, values: amounts },
    ],
  };
}

export const RATE = { format: perSecond };
export const COUNT = { format: count, isWhole: true };

/** @type {Series[]} */
export const DEPTH = [
  ["messages_ready", t("Ready"), "blue"],
  ["messages_unacknowledged", t("Unacked"), "amber"],
  ["messages_retrying", t("Retrying"), "violet"],
];

/** @type {Series[]} */
export const TRAFFIC = [
  ["publish", t("Published"), "blue"],
  ["deliver_get", t("Delivered"), "teal"],
  ["ack", t("Acknowledged"), "violet"],
  ["redeliver", t("Redelivered"), "amber"],
];
