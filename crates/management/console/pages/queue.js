// One queue: its rates, books, bindings and consumers on one tab, and its messages on another.

import { go, href } from "../core/address.js";
import { get, post, remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, count } from "../core/format.js";
import { t } from "../core/i18n.js";
import { moveForm, sendBack } from "../messages/actions.js";
import { messageList } from "../messages/list.js";
import { publishForm } from "../messages/publish.js";
import { COUNT, DEPTH, RATE, TRAFFIC, chart, levelPlot, rangeSelect, ratePlot, sampling } from "../ui/chart.js";
import { attempt, confirm, toast } from "../ui/dialog.js";
import { button, card, columns, figures, heading, link, panel, tabs, trail } from "../ui/parts.js";
import { mapLink, settings } from "../ui/resources.js";
import { empty, notice } from "../ui/states.js";
import { reasonName, yesOrNo } from "../ui/words.js";
import { addBinding, bindingsList } from "./bindings.js";
import { consumersTable } from "./consumers.js";

/** @typedef {import("../core/view.js").View} View */
/** @typedef {import("../core/view.js").Watch<Queue>} QueueWatch */

/** Lost and found has nothing on these reasons. */
const NEVER_LOST = ["duplicate", "retention"];

/** @type {(view: View, vhost: string, name: string, tab?: string) => Child} */
export function queuePage(view, vhost, name, tab) {
  const [path, isBrowsing] = [["queues", vhost, name], tab === "messages"];
  /** @type {QueueWatch} */
  const queue = view.watch(() => get(path, isBrowsing ? {} : sampling(view)));
  const purgeButton = button(t("Purge"), () => purge(vhost, name), "danger");
  queue.each((it) => (purgeButton.hidden = it.type === "stream"));
  const actions = queue.provided(
    mapLink(vhost, { kind: "queue", name }),
    purgeButton,
    button(t("Delete"), () => deleteQueue(vhost, name), "danger"),
    button(t("Publish a message"), () => publishForm(vhost, { kind: "queue", name }), "primary"),
  );
  return [
    heading(name, { above: trail(t("Queues"), "queues", vhost), actions }),
    queue.region(summary),
    queue.provided(
      h(
        "div",
        "tabbar",
        tabs([
          [t("Summary"), href(path), !isBrowsing],
          [t("Messages"), href([...path, "messages"]), isBrowsing],
        ]),
        !isBrowsing && rangeSelect(view),
      ),
      isBrowsing ? once(queue, (it) => messages(view, it)) : details(view, queue, vhost, name),
    ),
  ];
}

/** Draws from the first answer only. @type {(queue: QueueWatch, draw: (queue: Queue) => HTMLElement) => Child} */
function once(queue, draw) {
  const place = h("div", null);
  queue.each((it) => place.parentNode && place.replaceWith(draw(it)));
  return place;
}

/** @param {Queue} queue */
function summary(queue) {
  const counts =
    queue.type === "stream"
      ? [
          { label: t("Messages"), value: count(queue.messages_ready) },
          { label: t("First offset"), value: count(queue.first_offset ?? 0) },
          { label: t("Next offset"), value: count(queue.next_offset ?? 0) },
        ]
      : [
          { label: t("Ready"), value: count(queue.messages_ready) },
          { label: t("Unacked"), value: count(queue.messages_unacknowledged) },
          { label: t("Retrying"), value: count(queue.messages_retrying) },
        ];
  return [
    queue.damage && notice("error", h("strong", null, t("This queue is damaged")), h("p", null, queue.damage)),
    figures([
      ...counts,
      { label: t("Size"), value: bytes(queue.message_bytes) },
      { label: t("Consumers"), value: count(queue.consumers) },
    ]),
  ];
}

/** @type {(view: View, queue: QueueWatch, vhost: string, name: string) => Child} */
function details(view, queue, vhost, name) {
  return [
    columns(
      card(
        t("Message rates"),
        chart(view, queue, (it) => ratePlot(it.message_stats, TRAFFIC), RATE),
      ),
      card(
        t("Queued messages"),
        chart(view, queue, (it) => levelPlot(it, DEPTH), COUNT),
      ),
    ),
    columns(
      card(t("Where its messages went"), queue.region(books)),
      card(
        t("Settings"),
        queue.region((it) => settings(it, [t("Exclusive"), it.exclusive && yesOrNo(true)])),
      ),
    ),
    card(
      t("Bindings"),
      bindingsList(view, { path: ["queues", vhost, name, "bindings"], id: "bindings", omit: "destination" }),
      button(t("Add a binding"), () => addBinding(vhost, { destination: { kind: "queue", name } }), "small"),
    ),
    card(
      t("Consumers"),
      queue.region((it) => consumersTable(it.consumer_details, "queue")),
    ),
  ];
}

/** The books always balance: what came in is the sum of the rows. @param {Queue} queue */
function books({ vhost, name, books }) {
  /** @type {(label: Child, number: number, colour: string) => HTMLElement} */
  const entry = (label, number, colour) =>
    h(
      "tr",
      null,
      h("th", { scope: "row" }, label),
      h("td", "share", h("progress", { class: colour, value: number, max: books.in || 1, "aria-hidden": "true" })),
      h("td", "number", count(number)),
    );
  const dropped = Object.entries(books.dropped).map(([reason, number]) => {
    const label = t("Dropped: {reason}", { reason: reasonName(reason) });
    return entry(
      NEVER_LOST.includes(reason) ? label : link(label, href(["lost", vhost], { source: name, reason })),
      number,
      "red",
    );
  });
  const body = h(
    "tbody",
    null,
    entry(t("Acknowledged"), books.acknowledged, "teal"),
    entry(t("Dead-lettered or moved"), books.moved, "violet"),
    dropped.length ? dropped : entry(t("Dropped"), 0, "red"),
    entry(t("Still here"), books.held, "blue"),
  );
  const sum = h(
    "tr",
    null,
    h("th", { scope: "row", colspan: 2 }, t("All that came in")),
    h("td", "number", count(books.in)),
  );
  return h("table", "books", body, h("tfoot", null, sum));
}

/** @type {(view: View, queue: Queue) => HTMLElement} */
function messages(view, { vhost, name, type }) {
  const move = (/** @type {object} */ selection) => post(["queues", vhost, name, "move"], selection);
  const sendAllBack = () =>
    confirm({
      title: t("Send all messages back?"),
      text: t("Each ready message in “{name}” goes back to where it failed. One with no known origin stays.", { name }),
      submit: t("Send back"),
      run: () => sendBack(move, { all: true }),
    });
  const moves = {
    forSelected: (/** @type {string[]} */ ids) => [
      button(t("Send back"), () => attempt(() => sendBack(move, { ids })), "small"),
      button(t("Move to…"), () => moveForm(vhost, move, { ids }), "small"),
    ],
    forAll: () => [
      button(t("Send all back"), sendAllBack, "small"),
      button(t("Move all to…"), () => moveForm(vhost, move, { all: true }), "small"),
    ],
  };
  return panel(
    messageList(view, {
      vhost,
      path: ["queues", vhost, name, "messages"],
      note: t("Looking changes no order, flag or count."),
      empty: () => empty(t("This queue is empty"), t("Publish a message, and it will show here.")),
      ...(type === "stream" ? {} : moves),
    }),
  );
}

/** @type {(vhost: string, name: string) => void} */
const purge = (vhost, name) =>
  confirm({
    title: t("Purge this queue?"),
    text: t(
      "The ready messages in “{name}” are dropped. The command leveret rewind brings back those that history keeps.",
      { name },
    ),
    submit: t("Purge"),
    async run() {
      await remove(["queues", vhost, name, "contents"]);
      toast(t("Queue “{name}” is purged.", { name }));
    },
  });

/** @type {(vhost: string, name: string) => void} */
const deleteQueue = (vhost, name) =>
  confirm({
    title: t("Delete this queue?"),
    text: t("“{name}” goes with its bindings, and its consumers are cancelled. Only history may keep its messages.", {
      name,
    }),
    submit: t("Delete"),
    async run() {
      await remove(["queues", vhost, name]);
      toast(t("“{name}” is deleted.", { name }));
      go(["queues", vhost]);
    },
  });
