// Forms and questions in modal dialogs, and the short reports that follow them.

import { ApiError } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { refresh } from "../core/view.js";
import { uniqueId } from "./fields.js";
import { button } from "./parts.js";
import { notice } from "./states.js";

const TOAST_MS = { good: 5000, warning: 15_000, error: 15_000 };

export const toasts = h("div", { class: "toasts", role: "status" });

/** A mistake in a form that the console itself has found. */
export class InputError extends Error {}

/** @type {(text: string, tone?: keyof typeof TOAST_MS) => void} */
export function toast(text, tone = "good") {
  const report = notice(tone, text);
  toasts.replaceChildren(report);
  setTimeout(() => report.remove(), TOAST_MS[tone]);
}

/** Anything else is our own bug, and is thrown on. @type {(error: unknown) => string} */
export function explain(error) {
  if (error instanceof ApiError || error instanceof InputError) return error.message;
  throw error;
}

/** Does something that needs no question, and reports a failure. @param {() => Promise<unknown>} action */
export async function attempt(action) {
  await action().catch((error) => toast(explain(error), "error"));
  await refresh();
}

/**
 * What a form holds, by name. A checked box is `"on"`.
 * @typedef {Record<string, string>} Values
 */

/**
 * @typedef {object} Form
 * @property {string} title
 * @property {Child} content
 * @property {string} submit
 * @property {(values: Values) => Promise<Child | void>} run What it yields is shown, and keeps the form open.
 * @property {boolean} [isDestructive]
 * @property {string} [dismiss]
 */

/** After a failure the form stays as it was typed. @param {Form} form */
export function openForm({ title, content, submit, run, isDestructive, dismiss = t("Cancel") }) {
  const [titleId, outcome] = [uniqueId(), h("div", { class: "outcome", role: "alert" })];
  const accept = h("button", { class: `button ${isDestructive ? "destructive" : "primary"}` }, submit);
  const decline = button(dismiss, () => dialog.close());
  const form = h(
    "form",
    null,
    h("h2", { id: titleId }, title),
    h("div", "fields", content),
    outcome,
    h("footer", null, decline, accept),
  );
  const dialog = h("dialog", { "aria-labelledby": titleId }, form);
  dialog.onclose = () => dialog.remove();
  dialog.classList.toggle("narrow", Boolean(isDestructive));
  decline.autofocus = Boolean(isDestructive);

  form.onsubmit = async (event) => {
    event.preventDefault();
    // Disabling the button would take the focus from it.
    if (accept.ariaDisabled) return;
    accept.ariaDisabled = "true";
    patch(outcome, null);
    const values = /** @type {Values} */ (Object.fromEntries(new FormData(form)));
    const report = await run(values).catch((error) => notice("error", explain(error)));
    accept.ariaDisabled = null;
    if (report) patch(outcome, report);
    else dialog.close();
    await refresh();
  };
  document.body.append(dialog);
  dialog.showModal();
}

/** Asks before something that cannot be undone. @param {Omit<Form, "content"> & {text: string}} question */
export function confirm({ text, ...form }) {
  openForm({ ...form, content: h("p", null, text), isDestructive: true });
}
