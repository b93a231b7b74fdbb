// Exporting and importing definitions.

import { account } from "../core/account.js";
import { request } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { download } from "../core/download.js";
import { t } from "../core/i18n.js";
import { attempt, confirm } from "../ui/dialog.js";
import { field, select } from "../ui/fields.js";
import { button, card, columns, heading } from "../ui/parts.js";
import { notice } from "../ui/states.js";

const NOTES_SHOWN_MAX = 200;

export function definitionsPage() {
  const lead = t("Users, virtual hosts, policies, queues, exchanges and bindings in one file, in RabbitMQ’s format.");
  return [
    heading(t("Definitions"), { lead }),
    columns(card(t("Export"), exportForm()), card(t("Import"), importForm())),
  ];
}

const scopeSelect = () => select("vhost", [["", t("The whole broker")], ...account.vhosts]);

function exportForm() {
  const vhost = scopeSelect();
  async function save() {
    const definitions = await request("GET", ["definitions", vhost.value || undefined]);
    download(`leveret-definitions-${new Date().toISOString().slice(0, 10)}.json`, definitions);
  }
  return h(
    "div",
    "fields padded",
    field(t("What to export"), vhost, t("The file holds no messages. That of the whole broker holds password hashes.")),
    h(
      "div",
      null,
      button(t("Download"), () => attempt(save), "primary"),
    ),
  );
}

/** @param {Record<string, number>} counts */
function listCounts(counts) {
  /** @type {Record<string, string>} */
  const kinds = {
    vhosts: t("Virtual hosts"),
    vhost_limits: t("Limits of virtual hosts"),
    users: t("Users"),
    permissions: t("Permissions"),
    topic_permissions: t("Topic permissions"),
    global_parameters: t("Global parameters"),
    policies: t("Policies"),
    operator_policies: t("Operator policies"),
    exchanges: t("Exchanges"),
    queues: t("Queues"),
    bindings: t("Bindings"),
  };
  const parts = Object.entries(counts).map(([kind, count]) => `${kinds[kind] ?? kind} ${count}`);
  return parts.join(" · ") || "0";
}

function importForm() {
  const [vhost, outcome] = [scopeSelect(), h("div", { class: "outcome", role: "status" })];
  const chooser = h("input", { type: "file", accept: ".json,application/json", required: true });
  /** @param {File} file */
  async function upload(file) {
    patch(outcome, null);
    const options = { body: file, query: { report: true } };
    /** @type {ImportReport} */
    const report = JSON.parse(await request("POST", ["definitions", vhost.value || undefined], options));
    const notes = report.unsupported;
    const counts = [
      h("p", null, t("Created: {counts}", { counts: listCounts(report.created) })),
      h("p", null, t("There already: {counts}", { counts: listCounts(report.existing) })),
    ];
    const list = h(
      "ul",
      { lang: "en" },
      notes.slice(0, NOTES_SHOWN_MAX).map((note) => h("li", null, note)),
    );
    const partly = t("Imported, except for {count:thing|things}:", { count: notes.length });
    patch(
      outcome,
      notes.length ? notice("warning", partly, list, counts) : notice("good", t("Everything is imported."), counts),
    );
  }
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const [file] = chooser.files ?? [];
    confirm({
      title: t("Import these definitions?"),
      text: t("Users, permissions and policies in “{name}” replace those of the same name.", { name: file.name }),
      submit: t("Import"),
      run: () => upload(file),
    });
  }
  return h(
    "form",
    { class: "fields padded", onsubmit },
    field(t("File"), chooser, t("It is imported whole or not at all.")),
    field(t("Import into"), vhost),
    h("div", null, h("button", "button primary", t("Import"))),
    outcome,
  );
}
