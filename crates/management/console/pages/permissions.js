// Permissions, as a user's page and a virtual host's both show them.

import { href } from "../core/address.js";
import { put, remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { confirm, openForm, toast } from "../ui/dialog.js";
import { field, input, row, suggesting, vhostSelect } from "../ui/fields.js";
import { button, card, displayName, link, literal } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pagedList } from "../ui/table.js";

/** One of the two is given. @typedef {{user?: string, vhost?: string}} Owner */

/**
 * @typedef {object} Family
 * @property {"permissions" | "topic-permissions"} path
 * @property {["configure" | "write" | "read", string][]} patterns
 * @property {string} title
 * @property {string} add
 * @property {string} hint
 * @property {() => Child} empty
 */

/** @type {Family[]} */
const FAMILIES = [
  {
    path: "permissions",
    patterns: [
      ["configure", t("Configure")],
      ["write", t("Write")],
      ["read", t("Read")],
    ],
    title: t("Permissions"),
    add: t("Set permissions"),
    hint: t("Regular expressions for the names of queues and exchanges: .* allows all, and an empty one allows none."),
    empty: () => empty(t("No permissions"), t("A user needs permissions in a virtual host to connect to it.")),
  },
  {
    path: "topic-permissions",
    patterns: [
      ["write", t("Write")],
      ["read", t("Read")],
    ],
    title: t("Topic permissions"),
    add: t("Set topic permissions"),
    hint: t("Regular expressions for the routing keys that may be published and bound."),
    empty: () => empty(t("No topic permissions"), t("Set some to limit the routing keys on a topic exchange.")),
  },
];

/** @type {(view: import("../core/view.js").View, owner: Owner) => Child} */
export const permissionCards = (view, owner) =>
  FAMILIES.map((family) => {
    const path = owner.user ? ["users", owner.user, family.path] : ["vhosts", owner.vhost, family.path];
    const list = pagedList(view, { path, id: family.path, ...layout(family, owner) });
    return card(
      family.title,
      list,
      button(family.add, () => permissionForm(family, owner), "small"),
    );
  });

/** @type {(family: Family, owner: Owner) => import("../ui/table.js").Layout<Permission>} */
const layout = (family, owner) => ({
  key: ({ vhost, user, exchange }) => [vhost, user, exchange],
  empty: family.empty,
  columns: [
    owner.user
      ? { title: t("Virtual host"), cell: ({ vhost }) => link(vhost, href(["vhosts", vhost]), "name") }
      : { title: t("User"), cell: ({ user }) => link(user, href(["users", user]), "name") },
    family.path === "topic-permissions" && { title: t("Exchange"), cell: ({ exchange = "" }) => displayName(exchange) },
    ...family.patterns.map(([key, title]) => ({
      title,
      cell: (/** @type {Permission} */ it) => literal(it[key] ?? ""),
    })),
    {
      title: "",
      style: "buttons",
      cell: (permission) => [
        button(t("Edit"), () => permissionForm(family, permission), "small"),
        button(t("Remove"), () => revoke(family, permission), "small danger"),
      ],
    },
  ],
});

/** @type {(family: Family, given: Partial<Permission>) => void} */
function permissionForm({ path, patterns, add, hint }, given) {
  const exchange = input("exchange", { required: true, value: given.exchange, readonly: given.exchange !== undefined });
  openForm({
    title: add,
    submit: t("Save"),
    content: [
      !given.user &&
        field(
          t("User"),
          suggesting(input("user", { required: true }), () => ["users"]),
        ),
      !given.vhost && field(t("Virtual host"), vhostSelect()),
      path === "topic-permissions" && field(t("Exchange"), exchange),
      row(patterns.map(([key, label]) => field(label, input(key, { value: given[key] ?? ".*" })))),
      h("small", null, hint),
    ],
    async run({ user = given.user, vhost = given.vhost, ...body }) {
      await put([path, vhost, user], body);
      toast(t("Saved."));
    },
  });
}

/** @type {(family: Family, permission: Permission) => void} */
const revoke = ({ path }, { vhost, user, exchange }) =>
  confirm({
    title: t("Remove these permissions?"),
    text:
      exchange === undefined
        ? t("“{user}” will no longer have access to “{vhost}”.", { user, vhost })
        : t("“{user}” may then use any routing key on “{exchange}”.", { user, exchange }),
    submit: t("Remove"),
    async run() {
      await remove([path, vhost, user, exchange]);
      toast(t("The permissions are removed."));
    },
  });
