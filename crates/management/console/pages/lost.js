// Lost and found.

import { href } from "../core/address.js";
import { pathName } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { gather } from "../core/gather.js";
import { t } from "../core/i18n.js";
import { discard, replay, replayAll, replayForm } from "../messages/actions.js";
import { messageList } from "../messages/list.js";
import { attempt } from "../ui/dialog.js";
import { button, card, displayName, heading, link, muted, number, placeLink, vhostTag, when } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { table } from "../ui/table.js";
import { reasonBadge, reasonName } from "../ui/words.js";

/** @typedef {Loss & {vhost: string}} PlacedLoss */

const SOURCES_MAX = 10_000;
const SOURCES_SHOWN = 10;
const SOURCES_SHOWN_MAX = 500;

const nothingLost = () =>
  empty(t("Nothing is lost"), t("What would be dropped silently is kept here, with the cause."));

/** Newest first. @type {(vhost: string | undefined, filter?: Query) => Promise<{items: PlacedLoss[], skipped: string[]}>} */
export async function loadLosses(vhost, filter) {
  const { items, skipped } = await gather(vhost, (name) => ["lost", name, "summary"], {
    ...filter,
    limit: SOURCES_MAX,
  });
  return { items: items.toSorted((a, b) => Date.parse(b.last_at) - Date.parse(a.last_at)), skipped };
}

/** @type {(loss: PlacedLoss) => string} */
const hrefOfLoss = ({ vhost, source, reason }) => href(["lost", vhost], { source: pathName(source.name), reason });

/** @type {(losses: PlacedLoss[], isFull?: boolean) => Child} */
export const lossesTable = (losses, isFull = false) =>
  table(losses, {
    key: ({ vhost, source, reason }) => [vhost, source, reason],
    empty: nothingLost,
    columns: [
      {
        title: t("Source"),
        cell: ({ vhost, source }) => [placeLink(vhost, source), !isFull && vhostTag(vhost)],
      },
      { title: t("Reason"), cell: (loss) => reasonBadge(loss.reason) },
      {
        title: t("Kept"),
        cell: (loss) => (isFull ? number(loss.kept) : link(count(loss.kept), hrefOfLoss(loss))),
        style: "number",
      },
      isFull && { title: t("Ever"), cell: (loss) => number(loss.total), style: "number optional" },
      { title: t("Latest"), cell: (loss) => when(loss.last_at), style: "number optional" },
      isFull && { title: "", style: "buttons", cell: (loss) => loss.kept > 0 && link(t("Show"), hrefOfLoss(loss)) },
    ],
  });

/** @type {(view: import("../core/view.js").View, vhost: string) => Child} */
export function lostPage(view, vhost) {
  const [source, reason] = [view.query.get("source") ?? undefined, view.query.get("reason") ?? undefined];
  const isNarrowed = source !== undefined || reason !== undefined;
  const everything = isNarrowed ? { source, reason } : { all: true };
  const losses = view.watch(() => loadLosses(vhost, { source, reason }));
  const shown = view.query.has("sources") ? SOURCES_SHOWN_MAX : SOURCES_SHOWN;
  const sources = losses.region(({ items: found }) => [
    lossesTable(found.slice(0, shown), true),
    found.length > shown &&
      h(
        "footer",
        "pager",
        muted(t("{first}–{last} of {all}", { first: 1, last: shown, all: found.length })),
        shown < SOURCES_SHOWN_MAX && link(t("See more"), view.hrefWith({ sources: "more" })),
      ),
  ]);
  const list = messageList(view, {
    vhost,
    path: ["lost", vhost],
    filter: { source, reason },
    note: t("A replay sends a message back to where it was dropped."),
    empty: () => empty(t("No messages are kept"), t("What is purged or deleted is in history instead.")),
    forSelected: (ids) => [
      button(t("Replay"), () => attempt(() => replay(vhost, { ids })), "small"),
      button(t("Replay to…"), () => replayForm(vhost, { ids }), "small"),
      button(t("Discard"), () => discard(vhost, { ids }), "small danger"),
    ],
    forAll: () => [
      button(t("Replay all"), () => replayAll(vhost, everything), "small"),
      button(t("Replay all to…"), () => replayForm(vhost, everything), "small"),
      button(t("Discard all"), () => discard(vhost, everything), "small danger"),
    ],
  });
  const narrowing = [source && displayName(source), reason && reasonName(reason)].filter(Boolean).join(" · ");
  const messages = card(t("Messages"), list);
  losses.each(({ items }) => (messages.hidden = items.length === 0));
  return [
    heading(t("Lost and found"), { lead: t("Messages that RabbitMQ would have dropped without a word.") }),
    card(narrowing || t("By source and reason"), sources, isNarrowed && link(t("See all"), href(["lost", vhost]))),
    messages,
  ];
}
