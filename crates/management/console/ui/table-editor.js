// Editing a field table: arguments, headers, or a policy's definition.

import { parseJson } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { InputError } from "./dialog.js";
import { input, select, uniqueId } from "./fields.js";
import { button, iconButton } from "./parts.js";

/** @typedef {"text" | "number" | "boolean" | "json"} Type */
/** @typedef {{key: string, type: Type, value?: string, choices?: string[], hint?: string}} Entry */
/** One click adds all of its entries. @typedef {{label: string, entries: Entry[]}} Helper */

/** @type {(key: string, value: unknown) => Entry} */
function entryOf(key, value) {
  if (typeof value === "string") return { key, type: "text", value };
  const type = typeof value === "number" ? "number" : typeof value === "boolean" ? "boolean" : "json";
  return { key, type, value: JSON.stringify(value) };
}

/** @type {(key: string, type: string, text: string) => unknown} */
function valueOf(key, type, text) {
  if (type === "text") return text;
  if (type === "number" && !/^\s*-?\d+(\.\d+)?\s*$/.test(text))
    throw new InputError(t("{key} must be a number.", { key }));
  if (type === "boolean" && !/^\s*(true|false)\s*$/i.test(text)) {
    throw new InputError(t("{key} must be true or false.", { key }));
  }
  try {
    return parseJson(type === "json" ? text : text.toLowerCase().replace(/^(\s*-?)0+(?=\d)/, "$1"));
  } catch {
    throw new InputError(t("{key} must be valid JSON.", { key }));
  }
}

/**
 * @param {string} legend
 * @param {Helper[]} helpers
 * @param {Table} [initial]
 */
export function tableEditor(legend, helpers, initial = {}) {
  const list = h("div", "entries");
  /** @type {Set<{key: HTMLInputElement, value: HTMLInputElement, type: HTMLSelectElement}>} */
  const rows = new Set();

  /** @param {Entry} entry */
  function add(entry) {
    const existing = [...rows].find((row) => entry.key && row.key.value === entry.key);
    if (existing) return existing;
    const options = entry.choices?.map((value) => h("option", { value }));
    const choices = h("datalist", { id: uniqueId() }, options);
    /** @type {[Type, string][]} */
    const types = [
      ["text", t("Text")],
      ["number", t("Number")],
      ["boolean", t("Boolean")],
      ["json", "JSON"],
    ];
    const row = {
      key: input("", { value: entry.key, placeholder: t("Key"), "aria-label": t("Key"), required: true }),
      value: input("", { value: entry.value, "aria-label": entry.key || t("Value"), list: options && choices.id }),
      type: Object.assign(select("", types, entry.type), { ariaLabel: t("Type of the value") }),
    };
    const discard = iconButton("close", t("Remove"), () => {
      rows.delete(row);
      element.remove();
      other.focus();
      node.dispatchEvent(new Event("input", { bubbles: true }));
    });
    const element = h("div", "entry", Object.values(row), discard, choices, entry.hint && h("small", null, entry.hint));
    rows.add(row);
    list.append(element);
    return row;
  }

  const chips = helpers.map(({ label, entries }) => button(label, () => entries.map(add)[0].value.focus(), "chip"));
  const other = button(
    helpers.length ? t("Other") : t("Add"),
    () => add({ key: "", type: "text" }).key.focus(),
    "chip",
  );
  const node = h("fieldset", null, h("legend", null, legend), list, h("div", "chips", chips, other));
  for (const [key, value] of Object.entries(initial)) add(entryOf(key, value));

  /** @returns {Table} */
  function read() {
    const entries = new Map();
    for (const row of rows) {
      const key = row.key.value;
      if (entries.has(key)) throw new InputError(t("{key} is given twice.", { key }));
      entries.set(key, valueOf(key, row.type.value, row.value.value));
    }
    return Object.fromEntries(entries);
  }

  return { node, read };
}
