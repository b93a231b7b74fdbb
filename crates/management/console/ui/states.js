// What stands in for content that is on its way, absent or refused.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { icon } from "./icons.js";

const VHOSTS_NAMED_MAX = 5;

export const loading = () => h("p", "loading", t("Loading…"));

/** @type {(title: string, advice: string, action?: Child) => HTMLElement} */
export const empty = (title, advice, action) =>
  h("div", "empty", h("strong", null, title), h("p", null, advice), action);

/** @type {(tone: "good" | "warning" | "error", ...content: Child[]) => HTMLElement} */
export const notice = (tone, ...content) =>
  h("div", `notice ${tone}`, icon(tone === "good" ? "check" : "warning"), h("div", null, content));

/** Says which virtual hosts an answer does not cover. @type {(vhosts: string[]) => Child} */
export function notCovered(vhosts) {
  const names = vhosts.slice(0, VHOSTS_NAMED_MAX).join(", ") + (vhosts.length > VHOSTS_NAMED_MAX ? ", …" : "");
  const which = t("This leaves out {count:virtual host|virtual hosts}: {names}", { count: vhosts.length, names });
  const advice = t("Choose one to look there. Your account needs permissions in it.");
  return vhosts.length > 0 && notice("warning", h("p", null, which), h("p", null, advice));
}

export const notFound = () =>
  empty(t("Not found"), t("It may have been deleted or closed, or the address is mistyped."));

/** @param {import("../core/api.js").ApiError} error */
export function failure({ status, code, message }) {
  if (code === "no_session") return loading();
  if (status === 0) return empty(t("No answer from the broker"), t("This will load as soon as it is back."));
  if (status === 404) return notFound();
  return status === 401 ? empty(t("Your account may not see this"), message) : notice("error", message);
}
