// The controls of forms.

import { account, homeVhost } from "../core/account.js";
import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";

const TYPING_PAUSE_MS = 200;
const SUGGESTIONS_MAX = 20;

let lastId = 0;
export const uniqueId = () => `id-${++lastId}`;

/** Runs `action` once typing pauses. @param {() => unknown} action */
export function debounced(action) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, TYPING_PAUSE_MS);
  };
}

/** @type {(label: string, control: HTMLElement, hint?: string) => HTMLElement} */
export function field(label, control, hint) {
  const [target, hintId] = [control.querySelector("input") ?? control, uniqueId()];
  target.id = uniqueId();
  if (hint) target.setAttribute("aria-describedby", hintId);
  return h("div", "field", h("label", { for: target.id }, label), control, hint && h("small", { id: hintId }, hint));
}

/** @type {(...fields: Child[]) => HTMLElement} */
export const row = (...fields) => h("div", "row", fields);

/** @type {(name: string, attributes?: import("../core/dom.js").Attributes) => HTMLInputElement} */
export const input = (name, attributes) =>
  h("input", { name, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** @type {(name: string, choices: (string | [value: string, label: string])[], chosen?: string) => HTMLSelectElement} */
export function select(name, choices, chosen) {
  const pairs = choices.map((choice) => (typeof choice === "string" ? [choice, choice] : choice));
  const options = pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", { name }, options);
}

/** @type {(label: string, name: string, checked?: boolean) => HTMLElement} */
export const checkbox = (label, name, checked) =>
  h("label", "checkbox", h("input", { type: "checkbox", name, checked }), label);

/** @type {(vhost?: string) => HTMLSelectElement} */
export const vhostSelect = (vhost) => select("vhost", account.vhosts, vhost ?? homeVhost());

/** @type {(control: HTMLSelectElement) => HTMLElement} */
export const vhostField = (control) =>
  Object.assign(field(t("Virtual host"), control), { hidden: account.vhosts.length === 1 });

/**
 * Makes an input offer the names that contain what has been typed. There may be far too many to list them all.
 * @param {HTMLInputElement} control
 * @param {() => import("../core/api.js").Path} list
 */
export function suggesting(control, list) {
  const choices = h("datalist", { id: uniqueId() });
  const offer = debounced(async () => {
    const query = { page: 1, page_size: SUGGESTIONS_MAX, name: control.value, columns: "name", disable_stats: true };
    /** @type {{items: {name: string}[]}} */
    const { items } = await get(list(), query).catch(() => ({ items: [] }));
    choices.replaceChildren(...items.filter(({ name }) => name).map(({ name }) => h("option", { value: name })));
  });
  control.setAttribute("list", choices.id);
  control.addEventListener("focus", offer);
  control.addEventListener("input", offer);
  return h("div", "suggesting", control, choices);
}
