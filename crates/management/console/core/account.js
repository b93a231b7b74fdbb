// Who has logged in, and which virtual hosts they may see.

import { get } from "./api.js";
import { prefer, preference } from "./preferences.js";

export const account = { name: "", tags: /** @type {string[]} */ ([]), vhosts: /** @type {string[]} */ ([]) };

export async function loadAccount() {
  const { name, tags } = await get(["whoami"]);
  /** @type {Vhost[]} */
  const vhosts = await get(["vhosts"], { columns: "name", disable_stats: true });
  Object.assign(account, { name, tags, vhosts: vhosts.map((vhost) => vhost.name) });
}

/** @type {(tag: "policymaker" | "monitoring" | "administrator") => boolean} */
export const has = (tag) => account.tags.includes(tag) || account.tags.includes("administrator");

/** The virtual host that lists are narrowed to, if any. */
export const scope = () => account.vhosts.find((name) => name === preference("vhost"));

/** @type {(vhost: string | undefined) => void} */
export const setScope = (vhost) => prefer("vhost", vhost ?? null);

/** For what works on one virtual host only. */
export const homeVhost = () => scope() ?? account.vhosts.find((name) => name === "/") ?? account.vhosts.at(0);
