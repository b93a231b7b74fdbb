// Forms and questions in modal dialogs.

import { h, patch } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { refresh } from "../core/view.js";
import { clearComplaints, complain } from "./complaints.js";
import { uniqueId } from "./fields.js";
import { button } from "./parts.js";
import { explain, record, toast } from "./reports.js";
import { notice } from "./states.js";
import { progress } from "./work.js";

/**
 * What a form holds, by name. A checked box is `"on"`.
 * @typedef {Record<string, string>} Values
 */

/** @typedef {import("./work.js").Track} Track */

/**
 * What the action would do, and that action, which does no more. Without `run` there is nothing to do. Its
 * `values` include those of the controls in `shown`.
 * @typedef {{shown: Child, run?: (track: Track, values: Values) => Promise<Child | void>, isHarmful?: boolean}} Plan
 */

/**
 * A form has `run`, or else `plan`, which is shown before it can be carried out. What either `run` yields is shown,
 * and keeps the form open.
 * @typedef {object} Form
 * @property {string} title
 * @property {Child} [content]
 * @property {string} submit
 * @property {(values: Values, track: Track) => Promise<Child | void>} [run]
 * @property {(values: Values, track: Track) => Promise<Plan>} [plan]
 * @property {boolean} [plansAtOnce] The form needs no input for its first plan.
 * @property {boolean} [isDestructive]
 * @property {string} [dismiss]
 */

export function closeForms() {
  for (const dialog of document.querySelectorAll("dialog")) if (!dialog.matches(".login")) dialog.close();
}

/**
 * After a failure the form stays as it was typed. Closing it stops its long work. It takes the place of any other form,
 * whose plan it would leave out of date.
 * @param {Form} form
 */
export function openForm({ title, content, submit, run, plan, plansAtOnce, isDestructive, dismiss = t("Cancel") }) {
  const [titleId, outcome] = [uniqueId(), h("div", { class: "outcome", role: "alert" })];
  const closing = new AbortController();
  const [accept, work] = [h("button"), progress(closing.signal)];
  const decline = button(dismiss, () => dialog.close());
  const [fields, preview] = [h("div", "fields", content), h("div", { class: "plan", role: "status" })];
  const form = h(
    "form",
    null,
    h("h2", { id: titleId }, title),
    h("div", "body", fields, preview),
    work.node,
    outcome,
    h("footer", null, decline, accept),
  );
  const dialog = h("dialog", { "aria-labelledby": titleId }, form);
  dialog.onclose = () => (closing.abort(), dialog.remove());
  dialog.classList.toggle("narrow", Boolean(isDestructive && !plan));
  decline.autofocus = Boolean(isDestructive || plansAtOnce);

  /** @type {Plan | undefined} */
  let planned;
  let edits = 0;
  /** @param {Plan} [fresh] */
  function show(fresh) {
    planned = fresh;
    patch(preview, planned?.shown);
    preview.scrollIntoView({ block: "nearest" });
    accept.textContent = plan && !planned ? t("Preview") : submit;
    accept.className = `button ${(planned?.isHarmful ?? isDestructive) ? "destructive" : "primary"}`;
    accept.disabled = Boolean(planned && !planned.run);
  }
  fields.oninput = () => (edits++, planned && show());

  async function step() {
    const [values, editsBefore] = [/** @type {Values} */ (Object.fromEntries(new FormData(form))), edits];
    if (plan && !planned) {
      const fresh = await plan(values, work.track);
      return show(edits === editsBefore ? fresh : undefined);
    }
    const report = await (planned?.run?.(work.track, values) ?? run?.(values, work.track))?.finally(() => show());
    if (report) patch(outcome, report);
    else dialog.close();
  }

  /** @param {unknown} error */
  function fail(error) {
    const text = explain(error);
    if (!dialog.isConnected) return toast(text, "error");
    if (!complain(form, error, text)) patch(outcome, notice("error", text));
    record(text, "error");
  }

  async function proceed() {
    // Disabling the button would take the focus from it.
    if (accept.ariaDisabled) return;
    const changes = !plan || Boolean(planned);
    accept.ariaDisabled = "true";
    patch(outcome, null);
    clearComplaints(form);
    await step().catch((error) => (changes || dialog.isConnected ? fail(error) : explain(error)));
    accept.ariaDisabled = null;
    if (changes) await refresh();
  }
  form.onsubmit = (event) => (event.preventDefault(), proceed());
  show();
  closeForms();
  document.body.append(dialog);
  dialog.showModal();
  if (plansAtOnce) proceed();
}

/** Asks before something harmful, with the focus on declining. @param {Omit<Form, "content"> & {text: string}} question */
export function confirm({ text, ...form }) {
  openForm({ ...form, content: h("p", null, text), isDestructive: true, plansAtOnce: Boolean(form.plan) });
}
