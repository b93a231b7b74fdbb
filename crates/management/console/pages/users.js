// Users.

import { go, href } from "../core/address.js";
import { get, put, remove, unless } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { InputError, confirm, openForm, toast } from "../ui/dialog.js";
import { field, input, row } from "../ui/fields.js";
import { badge, button, card, facts, heading, link, muted, panel, trail } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { pagedList } from "../ui/table.js";
import { yesOrNo } from "../ui/words.js";
import { permissionCards } from "./permissions.js";

/** @typedef {import("../core/view.js").View} View */

const TAGS = ["management", "policymaker", "monitoring", "administrator"];

/** @type {(user: User) => Child} */
const tagsOf = ({ tags }) =>
  tags.length
    ? h(
        "span",
        "badges",
        tags.map((tag) => badge(tag)),
      )
    : muted(t("None"));

/** @param {View} view */
export function usersPage(view) {
  /** @type {import("../ui/table.js").Layout<User>} */
  const layout = {
    key: (user) => user.name,
    empty: () => empty(t("No users"), t("Add a user for each application.")),
    columns: [
      { title: t("Name"), sort: "name", cell: ({ name }) => link(name, href(["users", name]), "name") },
      { title: t("Tags"), cell: tagsOf },
      { title: t("Has a password"), cell: (user) => yesOrNo(Boolean(user.password_hash)), style: "optional" },
    ],
  };
  return [
    heading(t("Users"), { actions: button(t("Add a user"), () => userForm(), "primary") }),
    panel(pagedList(view, { path: ["users"], ...layout })),
  ];
}

/** @type {(view: View, name: string) => Child} */
export function userPage(view, name) {
  /** @type {import("../core/view.js").Watch<User>} */
  const user = view.watch(() => get(["users", name]));
  const details = user.region((it) =>
    card(
      t("Details"),
      facts([
        [t("Tags"), tagsOf(it)],
        [t("Has a password"), yesOrNo(Boolean(it.password_hash))],
      ]),
    ),
  );
  const actions = user.region((it) => [
    button(t("Delete"), () => deleteUser(name), "danger"),
    button(t("Edit"), () => userForm(it)),
  ]);
  return [
    heading(name, { above: trail(t("Users"), "users"), actions }),
    details,
    user.provided(permissionCards(view, { user: name })),
  ];
}

/** @param {User} [user] */
function userForm(user) {
  const secret = { type: "password", autocomplete: "new-password" };
  const tags = input("tags", { value: user?.tags.join(", ") });
  const tagList = () => [...new Set(tags.value.split(/[,，]/).map((tag) => tag.trim()))].filter(Boolean);
  const chips = TAGS.map((tag) =>
    button(tag, () => (tags.value = [...new Set([...tagList(), tag])].join(", ")), "chip"),
  );
  const hint = user
    ? t("Leave it empty to keep the password.")
    : t("Without one, the user can log in only by certificate.");
  openForm({
    title: user ? t("Edit “{name}”", { name: user.name }) : t("Add a user"),
    submit: user ? t("Save") : t("Add"),
    content: [
      !user && field(t("User name"), input("name", { required: true })),
      row(
        field(t("Password"), input("password", secret), hint),
        field(t("Repeat the password"), input("again", secret)),
      ),
      field(t("Tags"), tags, t("An application needs none. The console needs management, or a higher one.")),
      h("div", "chips", chips),
    ],
    async run({ name = user?.name, password, again }) {
      if (password !== again) throw new InputError(t("The two passwords differ."));
      /** @type {User | null} */
      const old = await unless(get(["users", name]), [404], null);
      if (old && !user) throw new InputError(t("“{name}” exists already.", { name: old.name }));
      const login = password
        ? { password }
        : { password_hash: old?.password_hash, hashing_algorithm: old?.hashing_algorithm };
      await put(["users", name], { ...login, tags: tagList() });
      toast(t("Saved."));
      go(["users", name]);
    },
  });
}

/** @param {string} name */
const deleteUser = (name) =>
  confirm({
    title: t("Delete this user?"),
    text: t("“{name}” loses all permissions, and their connections and sessions end.", { name }),
    submit: t("Delete"),
    async run() {
      await remove(["users", name]);
      toast(t("“{name}” is deleted.", { name }));
      go(["users"]);
    },
  });
