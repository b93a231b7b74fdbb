import { h } from "./dom.js";

const SAVING_MS = 60_000;

/** Has the browser save a file. @type {(name: string, content: BlobPart) => void} */
export function download(name, content) {
  const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), SAVING_MS);
}
