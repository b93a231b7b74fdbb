// A message's body: JSON formatted, other text as it is, and anything else as hex.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";

const HEX_BYTES_MAX = 4096;
const PREVIEW_LENGTH = 200;
/** Deeper JSON is indented no further, or a body of brackets would grow with the square of its length. */
const INDENT_MAX = 32;
/** Past this many tokens, colours cost more time than they save. */
const COLOURED_TOKENS_MAX = 10_000;

/** @type {(message: Message) => Uint8Array<ArrayBuffer>} */
export const bytesOf = ({ payload, payload_encoding }) =>
  payload_encoding === "base64"
    ? Uint8Array.from(atob(payload), (character) => character.charCodeAt(0))
    : new TextEncoder().encode(payload);

/** `null` if it is binary. @param {Message} message */
function textOf(message) {
  let text = message.payload;
  if (message.payload_encoding === "base64") {
    const bytes = bytesOf(message);
    // The broker may have shortened it in the middle of a character.
    const stream = bytes.length < message.payload_bytes;
    try {
      text = new TextDecoder("utf-8", { fatal: true }).decode(bytes, { stream });
    } catch {
      return null;
    }
  }
  return /[^\P{Cc}\t\r\n]/u.test(text) ? null : text;
}

/** @type {(byte: number) => string} */
const hex = (byte) => byte.toString(16).padStart(2, "0");

/** One line, for a list. @param {Message} message */
export function preview(message) {
  return textOf(message)?.slice(0, PREVIEW_LENGTH) ?? Array.from(bytesOf(message).subarray(0, 32), hex).join(" ");
}

/** @param {Uint8Array} bytes */
function hexDump(bytes) {
  const lines = [];
  for (let offset = 0; offset < bytes.length; offset += 16) {
    const row = [...bytes.subarray(offset, offset + 16)];
    const characters = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${offset.toString(16).padStart(8, "0")}  ${row.map(hex).join(" ").padEnd(47)}  ${characters}`);
  }
  return lines.join("\n");
}

/** @param {string} text */
function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Moves only white space: parsing would round long ids, reorder keys and drop repeated ones. @param {string} json */
function formatted(json) {
  const tokens = json.match(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g) ?? [];
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, INDENT_MAX))}`;
  const pieces = tokens.map((token, index) => {
    if (token === "{" || token === "[") return (depth++, token + newLine());
    if (token === "}" || token === "]") return (depth--, newLine() + token);
    if (token === ",") return token + newLine();
    if (token === ":") return ": ";
    if (tokens.length > COLOURED_TOKENS_MAX || /^[{[]/.test(token)) return token;
    return h("span", tokens[index + 1] === ":" ? "key" : token.startsWith('"') ? "string" : "literal", token);
  });
  return tokens.length > COLOURED_TOKENS_MAX ? pieces.join("") : pieces;
}

/** @type {(message: Message) => {element: HTMLElement, shownBytes: number}} */
export function payload(message) {
  const [text, bytes] = [textOf(message), bytesOf(message)];
  const shown = text === null ? bytes.subarray(0, HEX_BYTES_MAX) : bytes;
  const content = text === null ? hexDump(shown) : isJson(text) ? formatted(text) : text;
  const attributes = {
    class: text === null ? "code" : "code wrapped",
    tabindex: 0,
    role: "group",
    "aria-label": t("Payload"),
  };
  return { element: h("pre", attributes, content || h("span", "muted", t("(empty)"))), shownBytes: shown.length };
}
