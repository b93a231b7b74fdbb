// The console's own addresses, which live in the fragment: `#/queues/%2F/orders?range=3600`.

import { pathName, queryString } from "./api.js";

/** @type {(path: import("./api.js").Path, query?: Query) => string} */
export function href(path, query = {}) {
  const segments = path.filter((segment) => segment !== undefined);
  return `#/${segments.map(encodeURIComponent).join("/")}${queryString(query)}`;
}

/** @type {(vhost: string, place: Place) => string} */
export const hrefOf = (vhost, { kind, name }) => href([`${kind}s`, vhost, pathName(name)]);

/** @type {typeof href} */
export const go = (path, query) => (location.hash = href(path, query));

/** `null` if it is not an address at all. */
export function currentAddress() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  try {
    const segments = path.split("/").filter(Boolean).map(decodeURIComponent);
    return { segments, query: new URLSearchParams(query.join("?")) };
  } catch {
    return null;
  }
}
