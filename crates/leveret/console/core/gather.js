// Lists that the API gives for one virtual host at a time.

import { account } from "./account.js";
import { get, unless } from "./api.js";

const VHOSTS_MAX = 20;

/**
 * The first items of a list in one virtual host, or else in each of the first few that the user may enter.
 * @param {string | undefined} vhost
 * @param {(vhost: string) => string[]} path
 * @param {Query} query
 * @returns {Promise<{items: any[], isCut: boolean}>} Each item has gained `vhost`.
 */
export async function gather(vhost, path, query) {
  const vhosts = vhost === undefined ? account.vhosts : [vhost];
  const load = async (/** @type {string} */ name) => {
    /** @type {Slice<object>} */
    const { items, next } = await unless(get(path(name), query), vhost ? [] : [401, 404], { items: [], next: null });
    return { items: items.map((item) => ({ ...item, vhost: name })), next };
  };
  const slices = await Promise.all(vhosts.slice(0, VHOSTS_MAX).map(load));
  const isCut = vhosts.length > VHOSTS_MAX || slices.some((slice) => slice.next !== null);
  return { items: slices.flatMap((slice) => slice.items), isCut };
}
