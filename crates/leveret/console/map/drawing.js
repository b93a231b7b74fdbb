// Lays a graph out from left to right, and draws it.

import { Graph, layout } from "../vendor/dagre.js";
import { classes, h, svg } from "../core/dom.js";
import { count } from "../core/format.js";
import { sentence, t } from "../core/i18n.js";
import { displayName } from "../ui/parts.js";

/** @typedef {import("./graph.js").GraphNode} GraphNode */
/** @typedef {import("./graph.js").GraphEdge} GraphEdge */
/** @typedef {import("../vendor/dagre.js").Point} Point */

const NODE_HEIGHT = 46;
const LINE_HEIGHT = 15;
const TEXT_LENGTH_MAX = 30;
const LABELS_MAX = 3;
/** A wide map shrinks to fit, but only while it can still be read. */
const SCALE_MIN = 0.8;

const ruler = /** @type {CanvasRenderingContext2D} */ (h("canvas").getContext("2d"));

/** The sizes are those of map.css. @type {(text: string, font: string) => number} */
function widthOf(text, font) {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return Math.ceil(ruler.measureText(text).width);
}

/** @param {string} text */
function shortened(text) {
  const characters = [...text];
  return characters.length > TEXT_LENGTH_MAX ? `${characters.slice(0, TEXT_LENGTH_MAX - 1).join("")}…` : text;
}

/** @param {GraphNode} node */
function nodeLines({ kind, name, exists, type, messages, has_more_routes }) {
  const nature = kind === "queue" ? [t("Queue"), messages !== null && count(messages)] : [type ?? t("Exchange")];
  const about = exists
    ? [...nature, has_more_routes && t("more routes")].filter(Boolean).join(" · ")
    : t("Does not exist");
  return [shortened(displayName(name)), about];
}

/** @param {GraphEdge} edge */
function edgeLines({ kind, labels, isBroken }) {
  const role = { binding: "", alternate: t("Alternate"), dead_letter: t("Dead letters") }[kind];
  const rest = labels.length > LABELS_MAX && t("and {count} more", { count: labels.length - LABELS_MAX });
  return [isBroken ? `✕ ${role}` : role, ...labels.slice(0, LABELS_MAX).map(shortened), rest || ""].filter(Boolean);
}

/** A Catmull-Rom spline, which passes through every point and so through the label. @param {Point[]} points */
function curve(points) {
  const at = (/** @type {number} */ index) => points[Math.max(0, Math.min(index, points.length - 1))];
  /** @type {(index: number, sign: number) => string} */
  function handle(index, sign) {
    const [before, { x, y }, after] = [at(index - 1), at(index), at(index + 1)];
    return `${x + (sign * (after.x - before.x)) / 8} ${y + (sign * (after.y - before.y)) / 8}`;
  }
  const pieces = points.slice(1).map(({ x, y }, index) => `C${handle(index, 1)} ${handle(index + 1, -1)} ${x} ${y}`);
  return `M${points[0].x} ${points[0].y}${pieces.join("")}`;
}

/** @param {Point[]} points */
function arrowHead(points) {
  const [before, { x, y }] = points.slice(-2);
  const degrees = (Math.atan2(y - before.y, x - before.x) * 180) / Math.PI;
  return svg("path", { class: "head", d: "M0 0l-8-4v8z", transform: `translate(${x} ${y}) rotate(${degrees})` });
}

/** All that a layout depends on. Nodes go by their numbers, so that no user's name becomes a key in the library. @param {import("./graph.js").Graph} graph */
function measure({ nodes, edges }) {
  const numbers = new Map(nodes.map((node, index) => [node.id, index]));
  return {
    nodes: nodes.map((node) => {
      const [name, about] = nodeLines(node);
      return { width: Math.max(widthOf(name, "600 13px"), widthOf(about, "11px"), 84) + 32, height: NODE_HEIGHT };
    }),
    edges: edges.map((edge) => {
      const lines = edgeLines(edge);
      const width = Math.max(0, ...lines.map((line) => widthOf(line, "12px"))) + 8;
      const [from, to] = [String(numbers.get(edge.from)), String(numbers.get(edge.to))];
      return { from, to, width, height: Math.max(1, lines.length * LINE_HEIGHT) };
    }),
  };
}

/** @param {ReturnType<typeof measure>} shapes */
function arrange({ nodes, edges }) {
  const placed = new Graph({ multigraph: true });
  placed.setGraph({ rankdir: "LR", nodesep: 14, edgesep: 8, ranksep: 44, marginx: 20, marginy: 20 });
  nodes.forEach((size, index) => placed.setNode(String(index), size));
  edges.forEach(({ from, to, ...size }, index) => placed.setEdge(from, to, { ...size, labelpos: "c" }, String(index)));
  layout(placed);
  return {
    size: placed.graph(),
    boxes: nodes.map((_, index) => placed.node(String(index))),
    lines: edges.map(({ from, to }, index) => placed.edge(from, to, String(index))),
  };
}

/** Most refreshes and keystrokes move nothing. @type {{key: string, layout: ReturnType<typeof arrange>} | undefined} */
let latest;

/** @type {(edge: GraphEdge, place: Point & {points: Point[], width: number, height: number}) => SVGElement} */
function drawEdge(edge, { x, y, width, height, points }) {
  const [lines, top] = [edgeLines(edge), y - height / 2];
  return svg(
    "g",
    classes("edge", edge.kind, edge.mark, edge.isBroken && "broken"),
    svg("title", null, edge.labels.join("\n")),
    svg("path", { d: curve(points) }),
    arrowHead(points),
    lines.length > 0 && svg("rect", { x: x - width / 2, y: top, width, height, rx: 4 }),
    lines.map((line, index) => svg("text", { x, y: top + (index + 1) * LINE_HEIGHT - 4 }, line)),
  );
}

/** @type {(node: GraphNode, box: Point & {width: number, height: number}, href: string | false) => SVGElement} */
function drawNode(node, { x, y, width, height }, href) {
  const [name, about] = nodeLines(node);
  const style = classes("node", node.kind, node.mark, !node.exists && "missing", node.problems.length > 0 && "faulty");
  return svg(
    href ? "a" : "g",
    { class: style, href, "data-key": node.id },
    svg("title", null, [displayName(node.name), ...node.problems.map(sentence)].join("\n")),
    svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: node.kind === "queue" ? 6 : height / 2 }),
    svg("text", { class: "name", x, y: y - 2 }, name),
    svg("text", { class: "about", x, y: y + 13 }, about),
  );
}

/** @type {(graph: import("./graph.js").Graph, hrefOf: (node: GraphNode) => string) => HTMLElement} */
export function drawing(graph, hrefOf) {
  const shapes = measure(graph);
  const key = JSON.stringify(shapes);
  if (latest?.key !== key) latest = { key, layout: arrange(shapes) };
  const { size, boxes, lines } = latest.layout;
  const room = document.querySelector(".map-card")?.clientWidth ?? size.width;
  const scale = Math.min(1, Math.max(SCALE_MIN, room / size.width));
  const picture = svg(
    "svg",
    {
      class: classes(graph.nodes.some((node) => node.mark) && "tracing"),
      viewBox: `0 0 ${size.width} ${size.height}`,
      width: Math.floor(size.width * scale),
      height: Math.floor(size.height * scale),
    },
    graph.edges.map((edge, index) => drawEdge(edge, lines[index])),
    graph.nodes.map((node, index) => drawNode(node, boxes[index], node.exists && hrefOf(node))),
  );
  return h("div", { class: "map", role: "group", tabindex: 0, "aria-label": t("Routing map") }, picture);
}
