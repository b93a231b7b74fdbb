// The API's codes, in words. One that the console does not know is shown as it is.

import { t } from "../core/i18n.js";
import { badge } from "./parts.js";

const REASONS = new Map([
  ["unroutable", t("Unroutable")],
  ["rejected", t("Rejected")],
  ["expired", t("Expired")],
  ["maxlen", t("Queue full")],
  ["delivery_limit", t("Delivery limit")],
  ["queue_expired", t("Queue expired")],
  ["purged", t("Purged")],
  ["deleted", t("Deleted")],
  ["undelivered", t("Undelivered")],
  ["cancelled", t("Cancelled")],
  ["duplicate", t("Duplicate")],
  ["retention", t("Retention")],
  ["republished", t("The consumer failed")],
  ["operator", t("Moved by an operator")],
  ["due", t("Due")],
  ["released", t("Released early")],
]);
const DELIBERATE = ["purged", "deleted", "cancelled", "duplicate", "operator", "due", "released"];

/** Whether somebody asked for messages to go this way. @type {(reason: string) => boolean} */
export const isDeliberate = (reason) => DELIBERATE.includes(reason);

/** What else a queue drops is in lost and found, but for a stream's retention. @type {(reason: string) => boolean} */
export const isInHistory = (reason) => ["purged", "deleted", "duplicate"].includes(reason);

/** @type {(reason: string) => string} */
export const reasonName = (reason) => REASONS.get(reason) ?? reason;

/** @type {(reason: string) => HTMLElement} */
export const reasonBadge = (reason) => badge(reasonName(reason), isDeliberate(reason) ? "" : "warning", reason);

const STATES = new Map([
  ["ready", [t("Ready"), "info"]],
  ["unacked", [t("Unacked"), "warning"]],
  ["retrying", [t("Retrying"), "violet"]],
  ["delayed", [t("Delayed"), "violet"]],
  ["lost", [t("Lost"), "error"]],
  ["starting", [t("Starting"), ""]],
  ["terminated", [t("Stopped"), "error"]],
  ["running", [t("Running"), "good"]],
  ["flow", [t("Slowed"), "warning"]],
  ["blocking", [t("About to be blocked"), "warning"]],
  ["blocked", [t("Blocked"), "error"]],
  ["closing", [t("Closing"), ""]],
]);

/** @param {string} state */
export function stateBadge(state) {
  const [label, tone] = STATES.get(state) ?? [state, ""];
  return badge(label, tone, state);
}

/** @type {(value: boolean) => string} */
export const yesOrNo = (value) => (value ? t("Yes") : t("No"));
