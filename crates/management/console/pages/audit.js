// Who purged, deleted or moved what, or changed a user or a policy.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { moment } from "../core/format.js";
import { t } from "../core/i18n.js";
import { heading, link, muted, panel, placeLink, vhostTag } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { table } from "../ui/table.js";

const PAGE_SIZE = 100;

/** @type {Record<string, string>} */
const WORDS = {
  purge: t("Purge"),
  delete: t("Delete"),
  unbind: t("Unbind"),
  get: t("Get messages"),
  move: t("Move"),
  replay: t("Replay"),
  rewind: t("Rewind"),
  discard: t("Discard"),
  cancel: t("Cancel the message"),
  release: t("Release now"),
  pause: t("Pause"),
  resume: t("Resume"),
  change: t("Edit arguments"),
  set: t("Set"),
  import: t("Import"),
  trace_on: t("Start tracing"),
  trace_off: t("Stop tracing"),
  user: t("User"),
  user_limits: t("User limits"),
  node_setting: t("Node setting"),
  vhost: t("Virtual host"),
  policy: t("Policy"),
  operator_policy: t("Operator policy"),
  shovel: t("Shovel"),
  permissions: t("Permissions"),
  topic_permissions: t("Topic permissions"),
  definitions: t("Definitions"),
  lost: t("Lost and found"),
  history: t("History"),
};

/** @param {AuditEntry} entry */
function subject({ vhost, kind, name }) {
  const isPlace = vhost !== null && (kind === "queue" || kind === "exchange");
  return [
    isPlace ? placeLink(vhost, { kind, name }) : [muted(WORDS[kind] ?? kind), " ", name],
    vhost && vhostTag(vhost),
  ];
}

/** @param {import("../core/view.js").View} view */
export function auditPage(view) {
  /** @type {import("../core/view.js").Watch<Slice<AuditEntry>>} */
  const entries = view.watch(() => get(["audit"], { limit: PAGE_SIZE, after: view.query.get("after") }));
  /** @type {import("../ui/table.js").Layout<AuditEntry>} */
  const layout = {
    key: (entry) => entry.at,
    empty: () =>
      empty(t("Nothing is recorded yet"), t("Purges, deletions, moves and changes of access will show here.")),
    columns: [
      { title: t("Time"), cell: ({ at }) => moment(new Date(at)) },
      { title: t("User"), cell: ({ user, via }) => [user, " ", muted(via)] },
      { title: t("Action"), cell: ({ action }) => WORDS[action] ?? action, style: "short" },
      { title: t("Subject"), cell: subject },
    ],
  };
  const list = entries.region(({ items, next }) => {
    const turns = [
      view.query.has("after") && link(t("First page"), view.hrefWith({ after: null }), "button small"),
      next && link(t("Next"), view.hrefWith({ after: next }), "button small"),
    ];
    return [table(items, layout), turns.some(Boolean) && h("footer", "pager", turns)];
  });
  return [heading(t("Audit"), { lead: t("Who did what, newest first.") }), panel(list)];
}
