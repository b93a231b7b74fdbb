// Requests to the HTTP API.

import { sentence, t } from "./i18n.js";

/** Dispatches `away`, `no-leader` (with the reason as its detail), `back` and `logged-out`. */
export const broker = new EventTarget();

const READ_TIMEOUT_MS = 20_000;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if the broker gave no answer.
   * @param {string} code
   * @param {string} message
   * @param {Refusal} [refusal]
   */
  constructor(status, code, message, refusal) {
    super(message);
    this.status = status;
    this.code = code;
    this.refusal = refusal;
  }

  /** Whether the broker as a whole is out, so that the request itself was not at fault. */
  get isOutage() {
    return this.code === "away" || this.code === "no_leader";
  }
}

/** @type {(query: Query) => string} */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** The default exchange has no name, and a path needs one. @type {(exchange: string) => string} */
export const pathName = (exchange) => exchange || "amq.default";

/** Keeps integers of more than 53 bits exact, where the browser can. @param {string} text */
export function parseJson(text) {
  return JSON.parse(text, (_, value, context) => {
    const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
    return (isRounded && context?.source && JSON.rawJSON?.(context.source)) || value;
  });
}

/**
 * Nothing if the reply is not the broker's own, but a proxy's.
 * @type {(text: string) => Refusal | undefined}
 */
function refusalIn(text) {
  try {
    const body = JSON.parse(text);
    return typeof body.reason === "string" ? body : undefined;
  } catch {
    return undefined;
  }
}

/** @typedef {(string | undefined)[]} Path Segments under `api/`. An absent one is skipped. */
/** @typedef {{query?: Query, body?: BodyInit, headers?: Record<string, string>, signal?: AbortSignal}} Options */

/**
 * @param {string} method
 * @param {Path} path
 * @param {Options} [options]
 */
export async function request(method, path, { query = {}, headers, ...options } = {}) {
  const segments = path.filter((segment) => segment !== undefined);
  // A browser would resolve these, however they are encoded, and so reach something else.
  if (segments.some((segment) => ["", ".", ".."].includes(segment))) {
    throw new ApiError(400, "bad_name", t("A browser cannot use an empty name, “.” or “..”. Use leveret ctl."));
  }
  const url = `api/${segments.map(encodeURIComponent).join("/")}${queryString(query)}`;
  const init = { method, headers: { "x-requested-with": "leveret-console", ...headers }, ...options };
  const { status, ok, text } = await fetch(url, init)
    .then(async (response) => ({ status: response.status, ok: response.ok, text: await response.text() }))
    .catch(() => ({ status: 0, ok: false, text: "" }));
  const refusal = ok ? undefined : refusalIn(text);
  if (!refusal && (status === 0 || status >= 502)) {
    broker.dispatchEvent(new Event("away"));
    throw new ApiError(0, "away", t("The broker did not answer. Check the result before you try again."));
  }
  if (refusal?.no_leader) {
    const detail = sentence(refusal.reason);
    broker.dispatchEvent(new CustomEvent("no-leader", { detail }));
    throw new ApiError(status, "no_leader", detail);
  }
  broker.dispatchEvent(new Event("back"));
  if (ok) return text;
  const { error = "", reason = `HTTP ${status}`, detail } = refusal ?? {};
  if (error === "no_session") broker.dispatchEvent(new Event("logged-out"));
  throw new ApiError(status, error, sentence(detail ?? reason), refusal);
}

/** @type {(path: Path, query?: Query) => Promise<any>} */
export const get = async (path, query) =>
  parseJson(await request("GET", path, { query, signal: AbortSignal.timeout(READ_TIMEOUT_MS) }));

/** @type {(method: string) => (path: Path, body?: object, query?: Query) => Promise<any>} */
const sender = (method) => async (path, body, query) =>
  parseJson((await request(method, path, { query, body: body && JSON.stringify(body) })) || "null");

export const put = sender("PUT");
export const post = sender("POST");

/** @type {(path: Path, query?: Query) => Promise<any>} */
export const remove = (path, query) => sender("DELETE")(path, undefined, query);

/**
 * What a request yields, or `fallback` if it fails with one of these statuses.
 * @template T
 * @param {Promise<T>} reply
 * @param {number[]} statuses
 * @param {T} fallback
 */
export function unless(reply, statuses, fallback) {
  return reply.catch((error) => {
    if (error instanceof ApiError && error.code !== "no_session" && statuses.includes(error.status)) return fallback;
    throw error;
  });
}
