// Lists of messages, of which one can be open and several selected.

import { get } from "../core/api.js";
import { classes, h } from "../core/dom.js";
import { bytes } from "../core/format.js";
import { sentence, t } from "../core/i18n.js";
import { icon } from "../ui/icons.js";
import { button, displayName, link, literal, muted, vhostTag, when } from "../ui/parts.js";
import { reasonBadge, stateBadge } from "../ui/words.js";
import { detail } from "./detail.js";
import { exceptionOf } from "./history.js";
import { preview } from "./payload.js";

/** @typedef {import("../core/view.js").View} View */
/** @typedef {import("./actions.js").PlacedMessage} PlacedMessage */

const PAGE_SIZE = 25;
export const PAYLOAD_BYTES_SHOWN = 64 << 10;

/**
 * @typedef {object} RowOptions
 * @property {() => void} redraw
 * @property {import("./detail.js").LoadWhole} loadWhole
 * @property {boolean} [showsSource]
 * @property {Set<string>} [selected]
 */

/** @type {(view: View, messages: PlacedMessage[], options: RowOptions) => HTMLElement} */
export function messageRows(view, messages, { redraw, loadWhole, showsSource, selected }) {
  const row = (/** @type {PlacedMessage} */ message) => {
    const { id } = message;
    const isOpen = view.query.get("open") === id;
    const toggle = () => (view.remember({ open: isOpen ? null : id }), redraw());
    const choose = () => (selected?.delete(id) || selected?.add(id), redraw());
    const box = { type: "checkbox", checked: selected?.has(id), onchange: choose, "aria-label": t("Select") };
    const opener = { type: "button", class: "summary", "aria-expanded": String(isOpen), onclick: toggle };
    return h(
      "li",
      { "data-key": id, class: classes(isOpen && "open") },
      h("div", "head", selected && h("input", box), h("button", opener, summary(message, showsSource))),
      isOpen && detail(message, loadWhole),
    );
  };
  return h("ul", "messages", messages.map(row));
}

/** @type {(message: PlacedMessage, showsSource?: boolean) => Child} */
function summary(message, showsSource) {
  const { source, state, reason, properties } = message;
  const [time, exception] = [message.due_at ?? message.lost_at, exceptionOf(message)];
  const problem = message.detail ? sentence(message.detail) : exception?.title;
  return [
    h(
      "span",
      "lines",
      h(
        "span",
        "line",
        (showsSource || !reason) && stateBadge(state),
        reason && reasonBadge(reason),
        (showsSource || reason) &&
          h("span", "place", icon(`${source.kind}s`), h("strong", null, displayName(source.name))),
        showsSource && vhostTag(message.vhost),
        literal(message.routing_key),
        properties.message_id && muted(properties.message_id),
      ),
      problem && h("span", classes("clipped", !message.detail && "bad"), problem),
      h("span", "clipped preview", preview(message)),
    ),
    h("span", "aside", time && when(time), muted(bytes(message.payload_bytes))),
    icon("chevron"),
  ];
}

/**
 * @typedef {object} ListOptions
 * @property {string} vhost
 * @property {string[]} path
 * @property {Query} [filter]
 * @property {string} note
 * @property {() => Child} empty
 * @property {(ids: string[]) => Child} [forSelected] The buttons while some are selected.
 * @property {() => Child} [forAll] The buttons while none are.
 */

/** It stays as it is while a message is open or selected. @type {(view: View, options: ListOptions) => Child} */
export function messageList(view, { vhost, path, filter, note, empty, forSelected, forAll }) {
  /** @type {Set<string>} */
  const selected = new Set();
  let isInUse = false;
  /** @type {(query: Query) => Promise<Slice<Message>>} */
  const load = (query) => get(path, { ...filter, limit: PAGE_SIZE, after: view.query.get("after"), ...query });
  const page = view.watch(
    () => load({ truncate: PAYLOAD_BYTES_SHOWN }),
    () => isInUse,
  );
  const redraw = () => page.redraw();

  /** A list of large messages ends early, so the one wanted may be a few further on. @param {Message} message */
  async function loadWhole({ id }) {
    let [slice, seen] = [await load({}), 0];
    while (slice.next && !slice.items.some((it) => it.id === id) && (seen += slice.items.length) < PAGE_SIZE) {
      slice = await load({ after: slice.next });
    }
    return slice.items.find((it) => it.id === id);
  }

  /** @param {string[]} ids */
  function toolbar(ids) {
    const isWhole = selected.size === ids.length;
    const onchange = () => (ids.forEach((id) => (isWhole ? selected.delete(id) : selected.add(id))), redraw());
    return h(
      "div",
      "toolbar",
      forSelected && h("input", { type: "checkbox", checked: isWhole, onchange, "aria-label": t("Select this page") }),
      selected.size ? h("strong", null, t("{count} selected", { count: selected.size })) : muted(note),
      h(
        "div",
        "actions",
        selected.size ? forSelected?.([...selected]) : forAll?.(),
        button(t("Refresh"), () => view.refresh(), "small"),
      ),
    );
  }

  return page.region(({ items, next }) => {
    const ids = items.map((message) => message.id);
    for (const id of selected) if (!ids.includes(id)) selected.delete(id);
    isInUse = selected.size > 0 || ids.includes(view.query.get("open") ?? "");
    const placed = items.map((message) => ({ ...message, vhost }));
    const turns = [
      view.query.has("after") && link(t("First page"), view.hrefWith({ after: null, open: null }), "button small"),
      next && link(t("Next"), view.hrefWith({ after: next, open: null }), "button small"),
    ];
    return [
      ids.length
        ? [toolbar(ids), messageRows(view, placed, { redraw, loadWhole, selected: forSelected && selected })]
        : empty(),
      turns.some(Boolean) && h("footer", "pager", turns),
    ];
  });
}
