// Every copy of one message, wherever it is held.

import { go } from "../core/address.js";
import { h } from "../core/dom.js";
import { gather } from "../core/gather.js";
import { t } from "../core/i18n.js";
import { PAYLOAD_BYTES_SHOWN, messageRows } from "../messages/list.js";
import { input } from "../ui/fields.js";
import { heading, panel } from "../ui/parts.js";
import { empty, notCovered } from "../ui/states.js";

const COPIES_MAX = 50;

/** @type {(vhost: string | undefined, id: string, truncate?: number) => ReturnType<typeof gather>} */
async function search(vhost, id, truncate) {
  const by = (/** @type {string} */ key) =>
    gather(vhost, (name) => ["messages", name], { [key]: id, limit: COPIES_MAX, truncate });
  const both = await Promise.all([by("message_id"), by("correlation_id")]);
  const copies = new Map(both.flatMap(({ items }) => items).map((copy) => [copy.id, copy]));
  return { items: [...copies.values()], isCut: both.some(({ isCut }) => isCut), skipped: both[0].skipped };
}

/** @type {(view: import("../core/view.js").View, vhost?: string) => Child} */
export function findPage(view, vhost) {
  const id = view.query.get("id") ?? "";
  const label = t("Message id or correlation id");
  const wanted = input("id", { type: "search", required: true, value: id, placeholder: label, "aria-label": label });
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    if (wanted.value === id) view.refresh();
    else go(["find", vhost], { id: wanted.value });
  }
  const form = h("form", { class: "toolbar", onsubmit }, wanted, h("button", "button primary", t("Find")));
  const advice = t("The search covers queues, delayed messages, and lost and found.");
  return [
    heading(t("Find a message")),
    panel(form, id ? results(view, vhost, id) : empty(t("Where is my message?"), advice)),
  ];
}

/** @type {(view: import("../core/view.js").View, vhost: string | undefined, id: string) => Child} */
function results(view, vhost, id) {
  // A search reads every queue, so it is repeated only on request.
  const found = view.watch(
    () => search(vhost, id, PAYLOAD_BYTES_SHOWN),
    () => true,
  );
  const nothing = () =>
    empty(
      t("No copy was found"),
      t(
        "It has left, never arrived, or is where your account may not read. The command leveret find tells how it left.",
      ),
    );
  return found.region(({ items, isCut, skipped }) => [
    notCovered(skipped),
    items.length === 0
      ? nothing()
      : messageRows(view, items, {
          redraw: () => found.redraw(),
          showsSource: true,
          loadWhole: async (copy) => (await search(copy.vhost, id)).items.find((it) => it.id === copy.id),
        }),
    isCut && h("p", "footnote", t("There may be more. Choosing one virtual host narrows the search.")),
  ]);
}
