// One queue, with a tab each for its summary, its messages, its failures and its history.

import { editArguments, pause, resume } from "../changes/queue.js";
import { deleteQueue, purge } from "../changes/removal.js";
import { href } from "../core/address.js";
import { get, unless } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, count } from "../core/format.js";
import { t } from "../core/i18n.js";
import { inQueue } from "../messages/actions.js";
import { ask } from "../messages/bulk.js";
import { failureGroups } from "../messages/failures.js";
import { filterBar } from "../messages/filter.js";
import { exceptionOf } from "../messages/headers.js";
import { messageList } from "../messages/list.js";
import { publishForm } from "../messages/publish.js";
import { historyTab } from "../messages/rewind.js";
import { COUNT, DEPTH, RATE, TRAFFIC, chart, levelPlot, rangeSelect, ratePlot, sampling } from "../ui/chart.js";
import { badge, button, card, columns, figures, heading, link, literal, panel, tabs, trail } from "../ui/parts.js";
import { mapLink, settings } from "../ui/resources.js";
import { empty, notice } from "../ui/states.js";
import { table } from "../ui/table.js";
import { when } from "../ui/time.js";
import { isInHistory, reasonName, yesOrNo } from "../ui/words.js";
import { addBinding, bindingsList } from "./bindings.js";
import { consumersTable } from "./consumers.js";

/** @typedef {import("../core/view.js").View} View */
/** @typedef {import("../core/view.js").Watch<Queue>} QueueWatch */

const STUCK_KEYS_SHOWN = 20;

/** @type {(view: View, vhost: string, name: string, tab?: string) => Child} */
export function queuePage(view, vhost, name, tab) {
  const path = ["queues", vhost, name];
  /** @type {QueueWatch} */
  const queue = view.watch(() => get(path, tab ? {} : sampling(view)));
  const top = queue.region(summary);
  /** @type {(it?: Queue) => HTMLElement} */
  const tabbar = (it) => {
    const names = [
      [undefined, t("Summary")],
      ["messages", t("Messages")],
      ...(it?.type === "stream"
        ? []
        : [
            ["failures", t("Failures")],
            ["history", t("History")],
          ]),
    ];
    const links = tabs(names.map(([own, label = ""]) => [label, href([...path, own]), own === tab]));
    return h("div", "tabbar", links, it && !tab && rangeSelect(view));
  };
  const content = (/** @type {Queue} */ it) => {
    if (tab === "failures") return panel(filterBar(view, ["group"]), failureGroups(view, vhost, name));
    return tab === "messages" ? messages(view, it) : details(view, queue, it);
  };
  // History outlasts its queue.
  const past = h("p", "past", link(t("See what history has of a queue with this name"), href([...path, "history"])));
  return [
    heading(name, { above: trail(t("Queues"), "queues", vhost), actions: queue.region(actions) }),
    top,
    tab === "history"
      ? [tabbar(), historyTab(view, vhost, name)]
      : [queue.provided(queue.once((it) => [tabbar(it), content(it)])), past],
  ];
}

/** @param {Queue} queue */
function actions(queue) {
  const { vhost, name } = queue;
  return [
    mapLink(vhost, { kind: "queue", name }),
    queue.state !== "paused" && button(t("Pause"), () => pause(queue)),
    queue.type !== "stream" && button(t("Purge"), () => purge(vhost, name), "danger"),
    button(t("Delete"), () => deleteQueue(vhost, name), "danger"),
    button(t("Publish a message"), () => publishForm(vhost, { kind: "queue", name }), "primary"),
  ];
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
          { label: t("Oldest message"), value: queue.oldest_message_at ? when(queue.oldest_message_at) : "–" },
        ];
  return [
    queue.damage && notice("error", h("strong", null, t("This queue is damaged")), h("p", null, queue.damage)),
    queue.state === "paused" &&
      notice(
        "warning",
        t("The queue is paused, and delivers nothing."),
        " ",
        button(t("Resume"), () => resume(queue), "small"),
      ),
    figures([
      ...counts,
      { label: t("Size"), value: bytes(queue.message_bytes) },
      { label: t("Consumers"), value: count(queue.consumers) },
    ]),
  ];
}

/** A queue whose first message has failed somewhere opens with its failures. @type {(view: View, queue: Queue) => Child} */
function failuresIfAny(view, { vhost, name }) {
  /** @type {import("../core/view.js").Watch<Slice<Message> | null>} */
  const head = view.watch(
    () => unless(get(["queues", vhost, name, "messages"], { limit: 1, truncate: 0 }), [400, 401], null),
    () => true,
  );
  const hasFailed = (/** @type {Message} */ message) => message.origin || exceptionOf(message);
  return head.once((slice) => slice?.items.some(hasFailed) && card(t("Failures"), failureGroups(view, vhost, name)));
}

/** @type {(view: View, queue: Queue) => Child} */
function stuckKeys(view, { vhost, name }) {
  /** @type {import("../core/view.js").Watch<Slice<StuckKey>>} */
  const keys = view.watch(() => get(["queues", vhost, name, "stuck-keys"]));
  /** @type {import("../ui/table.js").Layout<StuckKey>} */
  const layout = {
    key: (it) => it.key,
    empty: () =>
      empty(t("No key is held up"), t("A key waits while an earlier message with it is being handled or retried.")),
    columns: [
      { title: t("Key"), cell: (it) => literal(it.key) },
      {
        title: t("Earlier message"),
        cell: ({ retry_at }) =>
          retry_at ? [badge(t("Retrying"), "violet"), " ", when(retry_at)] : badge(t("Unacked"), "warning"),
      },
      { title: t("Waiting"), cell: (it) => count(it.waiting), style: "number" },
      { title: t("Oldest message"), cell: (it) => when(it.since), style: "number optional" },
    ],
  };
  return card(
    t("Stuck keys"),
    keys.region(({ items }) => [
      table(items.slice(0, STUCK_KEYS_SHOWN), layout),
      items.length > STUCK_KEYS_SHOWN &&
        h("p", "footnote", t("and {count} more", { count: items.length - STUCK_KEYS_SHOWN })),
    ]),
  );
}

/** @type {(view: View, queue: QueueWatch, first: Queue) => Child} */
function details(view, queue, first) {
  const { vhost, name, type } = first;
  return [
    type !== "stream" && first.messages_ready > 0 && failuresIfAny(view, first),
    "x-order-by" in first.arguments && stuckKeys(view, first),
    columns(
      card(
        t("Message rates"),
        chart(view, queue, (it, step) => ratePlot(it.message_stats, TRAFFIC, step), RATE),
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
        queue.region((it) => button(t("Edit arguments"), () => editArguments(it), "small")),
      ),
    ),
    card(
      t("Bindings"),
      bindingsList(view, { path: ["queues", vhost, name, "bindings"], id: "bindings", omit: "destination" }),
      button(t("Add a binding"), () => addBinding(vhost, { destination: { kind: "queue", name } }), "small"),
    ),
    card(
      type === "stream" ? t("Readers") : t("Consumers"),
      queue.region((it) => consumersTable(it.consumer_details, "queue", type === "stream")),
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
    const address = isInHistory(reason)
      ? href(["queues", vhost, name, "history"])
      : href(["lost", vhost], { source: name, reason });
    return entry(reason === "retention" ? label : link(label, address), number, "red");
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
  const { sendBack, move, discard } = inQueue(vhost, name);
  const buttons = (/** @type {Table} */ selection) => [
    button(t("Send back"), () => ask(sendBack, selection), "small"),
    button(t("Move to…"), () => ask(move, selection), "small"),
    button(t("Discard"), () => ask(discard, selection), "small danger"),
  ];
  return panel(
    messageList(view, {
      vhost,
      path: ["queues", vhost, name, "messages"],
      note: t("Looking changes no order, flag or count."),
      empty: () => empty(t("No message is waiting"), t("Publish a message, and it will show here.")),
      buttons: type === "stream" ? undefined : buttons,
    }),
  );
}
