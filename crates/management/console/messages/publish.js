// Publishing one message.

import { href } from "../core/address.js";
import { pathName, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { openForm } from "../ui/dialog.js";
import { checkbox, field, input, row } from "../ui/fields.js";
import { headerHelpers, propertyHelpers } from "../ui/helpers.js";
import { displayName, link } from "../ui/parts.js";
import { notice } from "../ui/states.js";
import { tableEditor } from "../ui/table-editor.js";

/** The form stays open, for the next one. @type {(vhost: string, target: Place, initialHeaders?: Table) => void} */
export function publishForm(vhost, { kind, name }, initialHeaders) {
  const exchange = kind === "exchange" ? name : "";
  const headers = tableEditor(t("Headers"), kind === "exchange" ? headerHelpers : [], initialHeaders);
  const properties = tableEditor(t("Properties"), propertyHelpers);
  const payload = h("textarea", { name: "payload", rows: 5, spellcheck: "false" });
  let sent = 0;
  openForm({
    title: t("Publish to {name}", { name: displayName(name) }),
    submit: t("Publish"),
    dismiss: t("Done"),
    content: [
      kind === "exchange" && field(t("Routing key"), input("routing_key")),
      field(t("Payload"), payload),
      row(checkbox(t("Persistent"), "persistent", true), checkbox(t("The payload is in Base64"), "base64")),
      headers.node,
      properties.node,
    ],
    async run({ routing_key = name, persistent, base64 }) {
      const { routed } = await post(["exchanges", vhost, pathName(exchange), "publish"], {
        routing_key,
        payload: payload.value,
        payload_encoding: base64 ? "base64" : "string",
        properties: { delivery_mode: persistent ? 2 : 1, headers: headers.read(), ...properties.read() },
      });
      if (routed) return notice("good", t("Published and routed: {count:message|messages} so far.", { count: ++sent }));
      const why = link(t("See why"), href(["map", vhost], { exchange, key: routing_key }));
      return notice("warning", t("Published, but it reached no queue."), " ", why);
    },
  });
}
