// Policies and operator policies.

import { has } from "../core/account.js";
import { get, put, remove, unless } from "../core/api.js";
import { t } from "../core/i18n.js";
import { InputError, confirm, openForm, toast } from "../ui/dialog.js";
import { field, input, row, select, vhostField, vhostSelect } from "../ui/fields.js";
import { operatorPolicyHelpers, policyHelpers } from "../ui/helpers.js";
import { button, card, heading, literal, pairs } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { tableEditor } from "../ui/table-editor.js";
import { pagedList, vhostColumn } from "../ui/table.js";

const FAMILIES = /** @type {const} */ ([
  {
    path: "policies",
    editor: "policymaker",
    helpers: policyHelpers,
    title: t("Policies"),
    add: t("Add a policy"),
    advice: t("A policy gives many queues or exchanges a setting at once, with no need to declare them again."),
  },
  {
    path: "operator-policies",
    editor: "administrator",
    helpers: operatorPolicyHelpers,
    title: t("Operator policies"),
    add: t("Add an operator policy"),
    advice: t("An operator policy sets limits that applications and other policies cannot raise."),
  },
]);

/** @typedef {(typeof FAMILIES)[number]} Family */

const TARGETS = new Map([
  ["all", t("Queues and exchanges")],
  ["queues", t("Queues")],
  ["classic_queues", t("Classic queues")],
  ["quorum_queues", t("Quorum queues")],
  ["streams", t("Streams")],
  ["exchanges", t("Exchanges")],
]);

/** @type {(view: import("../core/view.js").View, vhost?: string) => Child} */
export const policiesPage = (view, vhost) => [
  heading(t("Policies"), {
    lead: t("Of the policies that match a name, only the one with the highest priority applies."),
  }),
  FAMILIES.map((family) =>
    card(
      family.title,
      pagedList(view, { path: [family.path, vhost], id: family.path, ...layout(family, vhost) }),
      has(family.editor) && button(family.add, () => policyForm(family, vhost), "small"),
    ),
  ),
];

/** @type {(family: Family, vhost?: string) => import("../ui/table.js").Layout<Policy>} */
const layout = (family, vhost) => ({
  key: (policy) => [policy.vhost, policy.name],
  empty: () => empty(t("None yet"), family.advice),
  columns: [
    { title: t("Name"), sort: "name", cell: (policy) => policy.name },
    vhostColumn(vhost),
    { title: t("Pattern"), cell: (policy) => literal(policy.pattern) },
    { title: t("Applies to"), cell: ({ "apply-to": target }) => TARGETS.get(target) ?? target, style: "optional" },
    { title: t("Definition"), cell: (policy) => pairs(policy.definition), style: "optional" },
    { title: t("Priority"), sort: "priority", cell: (policy) => String(policy.priority), style: "number optional" },
    has(family.editor) && {
      title: "",
      style: "buttons",
      cell: (policy) => [
        button(t("Edit"), () => policyForm(family, policy.vhost, policy), "small"),
        button(t("Delete"), () => deletePolicy(family, policy), "small danger"),
      ],
    },
  ],
});

/** @type {(family: Family, vhost?: string, policy?: Policy) => void} */
function policyForm({ path, helpers, add }, home, policy) {
  const editor = tableEditor(t("Definition"), helpers, policy?.definition);
  const target = policy?.["apply-to"] ?? (path === "policies" ? "all" : "queues");
  openForm({
    title: policy ? t("Edit “{name}”", { name: policy.name }) : add,
    submit: policy ? t("Save") : t("Add"),
    content: [
      !policy && row(field(t("Name"), input("name", { required: true })), vhostField(vhostSelect(home))),
      field(
        t("Pattern"),
        input("pattern", { value: policy?.pattern, required: !policy }),
        t("A regular expression for names."),
      ),
      row(
        field(t("Applies to"), select("apply-to", TARGETS.has(target) ? [...TARGETS] : [...TARGETS, target], target)),
        field(t("Priority"), input("priority", { type: "number", required: true, value: policy?.priority ?? 0 })),
      ),
      editor.node,
    ],
    async run({ vhost = home, name = policy?.name, priority, ...body }) {
      const namesake = !policy && (await unless(get([path, vhost, name]), [404], null));
      if (namesake) throw new InputError(t("“{name}” exists already.", { name: namesake.name }));
      await put([path, vhost, name], { ...body, priority: Number(priority), definition: editor.read() });
      toast(t("Saved."));
    },
  });
}

/** @type {(family: Family, policy: Policy) => void} */
const deletePolicy = ({ path }, { vhost, name }) =>
  confirm({
    title: t("Delete this policy?"),
    text: t("The queues and exchanges that “{name}” applies to lose its settings at once.", { name }),
    submit: t("Delete"),
    async run() {
      await remove([path, vhost, name]);
      toast(t("“{name}” is deleted.", { name }));
    },
  });
