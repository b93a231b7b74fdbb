// The routing map, on which a routing key can be tried.

import { href, hrefOf } from "../core/address.js";
import { get, pathName, post, unless } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { centre, drawing } from "../map/drawing.js";
import { graphOf, idOf } from "../map/graph.js";
import { verdict } from "../map/verdict.js";
import { InputError } from "../ui/dialog.js";
import { debounced, field, input, row, suggesting } from "../ui/fields.js";
import { headerHelpers } from "../ui/helpers.js";
import { displayName, heading, link, muted, panel } from "../ui/parts.js";
import { empty, notice } from "../ui/states.js";
import { tableEditor } from "../ui/table-editor.js";

/** @typedef {import("../core/view.js").View} View */

const FINDINGS_MAX = 1000;

/** @type {(view: View, vhost: string) => Child} */
export function mapPage(view, vhost) {
  const [, kind, name] = /^(queue|exchange):(.*)$/s.exec(view.query.get("focus") ?? "") ?? [];
  if (kind === "exchange" && !view.query.has("exchange")) view.remember({ exchange: name });
  const headers = tableEditor(t("Headers"), headerHelpers);
  const topology = view.watch(() => loadTopology(view, vhost, kind && { [kind]: name }));
  const trial = view.watch(() => tryKey(view, vhost, headers.read));
  // The doctor is the slowest to answer, and the map is worth seeing without it.
  /** @type {import("../core/view.js").Watch<Slice<Finding>>} */
  const doctor = view.watch(() => get(["doctor", vhost], { limit: FINDINGS_MAX }));

  /** @type {{findings: Finding[], explanation: Explanation | null}} */
  const known = { findings: [], explanation: null };
  doctor.each(({ items }) => ((known.findings = items), topology.redraw()));
  trial.each((result) => ((known.explanation = typeof result === "string" ? null : result), topology.redraw()));

  const picture = topology.region((map) => {
    const graph = graphOf(map, known.findings, known.explanation);
    if (graph.nodes.length === 0)
      return empty(t("Nothing to draw yet"), t("Add an exchange and a queue, and bind them."));
    /** @param {import("../map/graph.js").GraphNode} node */
    const target = (node) =>
      map.focus && idOf(map.focus) === node.id ? hrefOf(vhost, node) : href(["map", vhost], { focus: node.id });
    return [caption(vhost, map.focus, Boolean(kind)), drawing(graph, target), legend()];
  });
  let centred = "";
  topology.each(({ focus }) => {
    const reached = known.explanation?.queues.at(0);
    const id = reached ? idOf({ kind: "queue", name: reached }) : focus && idOf(focus);
    if (id && id !== centred) centre(picture, (centred = id));
  });
  const outcome = trial.region(
    (result) => result && (typeof result === "string" ? notice("error", result) : verdict(vhost, result)),
  );
  addEventListener(
    "resize",
    debounced(() => topology.redraw()),
    { signal: view.signal },
  );
  outcome.ariaLive = "polite";
  const form = trialForm(
    view,
    vhost,
    headers.node,
    (isOtherExchange) => (trial.reload(), isOtherExchange && topology.reload()),
  );
  return [
    heading(t("Routing map")),
    panel(h("div", "fields padded", form, outcome)),
    h("div", "card map-card", picture),
  ];
}

/**
 * With no focus, a topology that is too large to show whole centres on the exchange that is being tried.
 * @type {(view: View, vhost: string, focus: Query | "" | undefined) => Promise<Topology>}
 */
async function loadTopology(view, vhost, focus) {
  const [topology, exchange] = [await get(["topology", vhost], focus || {}), view.query.get("exchange")];
  return !focus && topology.focus && exchange
    ? unless(get(["topology", vhost], { exchange }), [404], topology)
    : topology;
}

/** Yields a string if it cannot be tried. @type {(view: View, vhost: string, headers: () => Table) => Promise<Explanation | string | null>} */
async function tryKey(view, vhost, headers) {
  const [exchange, routing_key] = [view.query.get("exchange") ?? "", view.query.get("key")];
  if (routing_key === null) return null;
  try {
    const reply = post(["exchanges", vhost, pathName(exchange), "explain"], {
      routing_key,
      properties: { headers: headers() },
    });
    return await unless(reply, [404], t("There is no exchange “{exchange}”.", { exchange }));
  } catch (error) {
    if (error instanceof InputError) return error.message;
    throw error;
  }
}

/** @type {(view: View, vhost: string, headers: HTMLElement, onChange: (isOtherExchange: boolean) => unknown) => HTMLElement} */
function trialForm(view, vhost, headers, onChange) {
  const exchange = input("exchange", { value: view.query.get("exchange"), placeholder: displayName("") });
  const key = input("key", { value: view.query.get("key"), placeholder: t("Type one to light up its path") });
  function update() {
    const isOtherExchange = exchange.value !== (view.query.get("exchange") ?? "");
    view.remember({ exchange: exchange.value || null, key: key.value || (exchange.value ? "" : null) });
    onChange(isOtherExchange);
  }
  return h(
    "div",
    { class: "fields", oninput: debounced(update) },
    row(
      field(
        t("Exchange"),
        suggesting(exchange, () => ["exchanges", vhost]),
      ),
      field(t("Routing key"), key),
    ),
    h("details", null, h("summary", null, t("With headers")), headers),
  );
}

/** @type {(vhost: string, focus: Place | null, isChosen: boolean) => HTMLElement} */
function caption(vhost, focus, isChosen) {
  if (!focus) return h("div", "toolbar", muted(t("Choose a queue or an exchange to see only its neighbourhood.")));
  const name = displayName(focus.name);
  return h(
    "div",
    "toolbar",
    isChosen
      ? h("strong", null, t("The neighbourhood of “{name}”", { name }))
      : muted(t("Too much to show at once: this is the neighbourhood of “{name}”.", { name })),
    h(
      "div",
      "actions",
      link(focus.kind === "queue" ? t("Open the queue") : t("Open the exchange"), hrefOf(vhost, focus), "button small"),
      isChosen && link(t("See all"), href(["map", vhost]), "button small"),
    ),
  );
}

function legend() {
  const kinds = [
    ["binding", t("Binding")],
    ["dead_letter", t("Alternate or dead-letter route")],
    ["broken", t("Broken")],
    ["taken", t("Path")],
    ["missed", t("Near miss")],
  ];
  return h(
    "ul",
    "legend routes",
    kinds.map(([style, label]) => h("li", null, h("i", style), label)),
  );
}
