// Joins the topology, the doctor's findings and the way of one imagined message into what the map draws.

import { plain } from "../core/format.js";

/** @typedef {"taken" | "missed" | undefined} Mark */
/** @typedef {MapNode & {id: string, mark?: Mark, problems: string[]}} GraphNode */
/** @typedef {{kind: RouteKind, from: string, to: string, labels: string[], mark?: Mark, isBroken: boolean}} GraphEdge */
/** @typedef {{nodes: GraphNode[], edges: GraphEdge[]}} Graph */

/** The way of a message may lead beyond the neighbourhood that was loaded. This much of that is added. */
const ADDED_HOPS_MAX = 40;

/** @type {(place: Place) => string} */
export const idOf = ({ kind, name }) => `${kind}:${name}`;

/** @type {(name: string) => Place} */
const exchange = (name) => ({ kind: "exchange", name });

/** @type {(hop: Hop) => Route} */
const routeOf = (hop) => ({
  ...hop,
  kind: "binding",
  from: exchange(hop.exchange),
  to: { kind: hop.destination_type, name: hop.destination },
});

/** @type {(route: Route) => string} */
function labelOf({ routing_key, arguments: table }) {
  const wanted = Object.entries(table).filter(([key]) => key !== "x-match");
  return [routing_key, ...wanted.map(([key, value]) => `${key}=${plain(value)}`)].filter(Boolean).join(" ");
}

/** @type {(topology: Topology, findings: Finding[], explanation: Explanation | null) => Graph} */
export function graphOf(topology, findings, explanation) {
  /** @type {Map<string, GraphNode>} */
  const nodes = new Map(topology.nodes.map((node) => [idOf(node), { ...node, id: idOf(node), problems: [] }]));
  /** @type {Map<string, GraphEdge>} */
  const edges = new Map();

  /** @type {(place: Place, exists?: boolean) => GraphNode} */
  function nodeAt(place, exists = true) {
    const id = idOf(place);
    const node = nodes.get(id) ?? {
      ...place,
      id,
      exists,
      type: null,
      messages: null,
      has_more_routes: false,
      problems: [],
    };
    nodes.set(id, node);
    return node;
  }

  /** Bindings between the same two nodes share an edge. @type {(route: Route, mark?: Mark, exists?: boolean) => void} */
  function connect(route, mark, exists) {
    const [from, to, label] = [nodeAt(route.from), nodeAt(route.to, exists), labelOf(route)];
    const key = JSON.stringify([route.kind, from.id, to.id]);
    const edge = edges.get(key) ?? { kind: route.kind, from: from.id, to: to.id, labels: [], isBroken: !to.exists };
    const others = edge.labels.filter((other) => other !== label);
    edge.labels = (mark ? [label, ...others] : [...others, label]).filter(Boolean);
    edge.mark ??= mark;
    to.mark ??= mark;
    edges.set(key, edge);
  }

  for (const route of topology.routes) connect(route);
  for (const step of explanation?.steps.slice(0, ADDED_HOPS_MAX) ?? []) {
    if (step.kind === "exchange") nodeAt(exchange(step.exchange)).mark = "taken";
    if (step.kind === "binding") connect(routeOf(step), "taken");
    if (step.kind === "alternate") {
      const ends = { from: exchange(step.exchange), to: exchange(step.destination) };
      connect({ kind: "alternate", ...ends, routing_key: null, arguments: {} }, "taken", step.exists);
    }
  }
  for (const name of explanation?.queues ?? [])
    Object.assign(nodes.get(idOf({ kind: "queue", name })) ?? {}, { mark: "taken" });
  for (const suggestion of explanation?.suggestions ?? []) connect(routeOf(suggestion), "missed");

  // Each error is about the one route by which its source gets rid of messages.
  for (const { source, problem } of findings.filter((finding) => finding.severity === "error")) {
    if (source.kind !== "vhost") nodes.get(idOf(source))?.problems.push(problem);
  }
  for (const edge of edges.values())
    edge.isBroken ||= edge.kind !== "binding" && Boolean(nodes.get(edge.from)?.problems.length);

  // The layout cuts a retry loop open at whichever node comes first, which should be where messages enter.
  const fans = Map.groupBy(topology.routes, (route) => route.kind === "binding" && idOf(route.from));
  const weight = (/** @type {GraphNode} */ node) => fans.get(node.id)?.length ?? 0;
  return { nodes: [...nodes.values()].sort((a, b) => weight(b) - weight(a)), edges: [...edges.values()] };
}
