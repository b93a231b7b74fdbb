// All that the console keeps in the browser's storage.

/** @typedef {"language" | "theme" | "vhost"} Preference */

/** @type {(name: Preference) => string | null} */
export const preference = (name) => localStorage.getItem(`leveret.${name}`);

/** @type {(name: Preference, value: string | null) => void} */
export function prefer(name, value) {
  if (value === null) localStorage.removeItem(`leveret.${name}`);
  else localStorage.setItem(`leveret.${name}`, value);
}
