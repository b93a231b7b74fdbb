// Lists that the API gives for one virtual host at a time.

import { account } from "./account.js";
import { get, unless } from "./api.js";

const VHOSTS_MAX = 20;

/**
 * Each item has gained `vhost`. `skipped` names the virtual hosts that refused the user, or came after the first few.
 * @template T
 * @typedef {{items: (T & {vhost: string})[], isCut: boolean, skipped: string[]}} Gathered
 */

/**
 * The first items of a list in one virtual host, or else in each of the first few that the user may enter.
 * @param {string | undefined} vhost
 * @param {(vhost: string) => string[]} path
 * @param {Query} query
 * @returns {Promise<Gathered<any>>}
 */
export async function gather(vhost, path, query) {
  const vhosts = vhost === undefined ? account.vhosts : [vhost];
  const load = async (/** @type {string} */ name) => {
    /** @type {Slice<object> | null} */
    const slice = await unless(get(path(name), query), vhost ? [] : [401, 404], null);
    return slice && { items: slice.items.map((item) => ({ ...item, vhost: name })), next: slice.next };
  };
  const slices = await Promise.all(vhosts.slice(0, VHOSTS_MAX).map(load));
  return {
    items: slices.flatMap((slice) => slice?.items ?? []),
    isCut: slices.some((slice) => slice?.next),
    skipped: vhosts.filter((_, index) => !slices[index]),
  };
}
