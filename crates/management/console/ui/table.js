// Tables, and lists that the broker filters, sorts and pages.

import { account } from "../core/account.js";
import { get, unless } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { checkbox, debounced, select } from "./fields.js";
import { button, rateOf, vhostTag } from "./parts.js";
import { empty, notUnderstood } from "./states.js";

const PAGE_SIZE = 50;
const PARAMETERS = ["name", "regex", "page", "sort", "reverse"];

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => Child} cell
 * @property {string} [sort] The field that the API sorts it by.
 * @property {string} [style] `number`, `short`, `roomy`, `stacked`, `buttons`; a phone leaves out `optional`.
 * @property {(row: T) => Child} [onPhone] What a phone shows in its place, under the first cell.
 */

/**
 * @template T
 * @typedef {object} Layout
 * @property {(Column<T> | false)[]} columns
 * @property {(row: T) => unknown} key
 * @property {() => Child} empty
 */

/** @typedef {{field: string | null, isReversed: boolean, choose: (field: string, isReversed: boolean) => void}} Sorting */

/**
 * @template T
 * @param {T[]} rows
 * @param {Layout<T>} layout
 * @param {Sorting} [sorting]
 */
export function table(rows, layout, sorting) {
  if (rows.length === 0) return layout.empty();
  const columns = layout.columns.filter((column) => column !== false);
  const standIns = (/** @type {T} */ row) =>
    columns.map(({ onPhone }) => onPhone?.(row)).map((it) => it && h("small", "on-phone", it));
  const cells = (/** @type {T} */ row) =>
    columns.map(({ title, cell, style }, index) =>
      h("td", { class: style, "data-title": title }, h("div", null, cell(row)), index === 0 && standIns(row)),
    );
  const body = rows.map((row) => h("tr", { "data-key": JSON.stringify(layout.key(row)) }, cells(row)));
  const head = columns.map((column) => header(column, sorting));
  return h("div", "scroller", h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, body)));
}

/** @type {(column: Omit<Column<never>, "cell">, sorting?: Sorting) => HTMLElement} */
function header({ title, sort, style }, sorting) {
  if (!sort || !sorting) return h("th", { class: style, scope: "col" }, title);
  const isSorted = sorting.field === sort;
  const onclick = () => sorting.choose(sort, isSorted ? !sorting.isReversed : Boolean(style?.includes("number")));
  const order = isSorted && (sorting.isReversed ? "descending" : "ascending");
  return h("th", { class: style, scope: "col", "aria-sort": order }, h("button", { type: "button", onclick }, title));
}

/**
 * Only where it tells rows apart.
 * @type {(vhost: string | undefined) => Column<{vhost: string}> | false}
 */
export const vhostColumn = (vhost) =>
  vhost === undefined &&
  account.vhosts.length > 1 && {
    title: t("Virtual host"),
    sort: "vhost",
    cell: (row) => row.vhost,
    style: "optional",
    onPhone: (row) => vhostTag(row.vhost),
  };

/** @type {(title: string, name: string) => Column<{message_stats: Stats}>} */
export const rateColumn = (title, name) => ({
  title,
  sort: `message_stats.${name}_details.rate`,
  style: "number optional",
  cell: (row) => rateOf(row.message_stats, name),
});

/**
 * @typedef {object} Source
 * @property {import("../core/api.js").Path} path
 * @property {string} [id] Tells its parameters from those of another list on the page. Such a list has no filter.
 * @property {[parameter: string, label: string, query: Query]} [narrowing] A box that, while checked, adds to the query.
 * @property {[parameter: string, label: string, options: [string, string][]]} [choice] A parameter of both the address and the query.
 * @property {[label: string, rowsOf: (item: any) => any[]]} [groups] Where what the broker pages is groups of rows.
 * @property {(text: string) => string} [pattern] Turns what is typed into a regular expression.
 */

/**
 * @template T
 * @param {import("../core/view.js").View} view
 * @param {Layout<T> & Source} list
 */
export function pagedList(view, list) {
  const name = (/** @type {string} */ parameter) => (list.id ? `${list.id}_${parameter}` : parameter);
  const read = (/** @type {string} */ parameter) => view.query.get(name(parameter));
  const isNarrowed = () => list.narrowing !== undefined && read(list.narrowing[0]) !== null;
  const [choice = "", choiceLabel = "", options = []] = list.choice ?? [];
  const isOption = (/** @type {string | null} */ value) => options.some(([it]) => it === value);
  const chosen = () => (isOption(read(choice)) && read(choice)) || null;

  /** @param {Query} changes */
  function choose(changes) {
    view.remember(Object.fromEntries(Object.entries({ page: null, ...changes }).map(([key, to]) => [name(key), to])));
    watch.reload();
  }

  /** @returns {Promise<Page<T>>} */
  async function load() {
    const query = {
      page_size: PAGE_SIZE,
      search: list.pattern?.(read("name") ?? "") ?? read("name"),
      ...(isNarrowed() && list.narrowing?.[2]),
      [choice]: chosen(),
      use_regex: Boolean(list.pattern ?? read("regex")),
      sort: read("sort"),
      sort_reverse: read("reverse") !== null,
    };
    // The list may have shrunk since this page of it was chosen.
    const later = read("page") && (await unless(get(list.path, { ...query, page: read("page") }), [400], null));
    return later || get(list.path, { ...query, page: 1 });
  }

  const watch = view.watch(load);
  const noMatch = () => empty(t("Nothing matches the filter"), t("Widen it, or choose another virtual host."));
  const rows = watch.region((page) => [
    table(
      list.groups ? page.items.flatMap(list.groups[1]) : page.items,
      read("name") || isNarrowed() || chosen() ? { ...list, empty: noMatch } : list,
      {
        field: read("sort"),
        isReversed: read("reverse") !== null,
        choose: (sort, isReversed) => choose({ sort, reverse: isReversed || null }),
      },
    ),
    (page.page_count > 1 || (!list.id && page.items.length > 0)) &&
      pager(page, (number) => choose({ page: number }), list.groups?.[0]),
  ]);
  if (list.id) return rows;

  const filter = h("input", {
    type: "search",
    value: read("name"),
    placeholder: t("Filter"),
    "aria-label": t("Filter"),
  });
  filter.oninput = debounced(() => choose({ name: filter.value || null }));
  /** @type {(parameter: string, label: string) => HTMLElement} */
  const toggle = (parameter, label) =>
    Object.assign(checkbox(label, parameter, read(parameter) !== null), {
      onchange: () => choose({ [parameter]: read(parameter) ? null : true }),
    });
  const toggles = [
    !list.pattern && toggle("regex", t("Regular expression")),
    list.narrowing && toggle(list.narrowing[0], list.narrowing[1]),
  ];
  const menu = list.choice && Object.assign(select(choice, options, chosen() ?? ""), { ariaLabel: choiceLabel });
  if (menu) menu.onchange = () => choose({ [choice]: menu.value || null });
  const ignored = notUnderstood(view, (parameter, value) =>
    parameter === choice ? isOption(value) : [...PARAMETERS, list.narrowing?.[0]].includes(parameter),
  );
  return [ignored, h("div", "toolbar", filter, menu, toggles), rows];
}

/** @type {(page: Page<unknown>, turn: (number: number) => void, label?: string) => HTMLElement} */
function pager({ items, page, page_size, page_count, filtered_count }, turn, label) {
  const first = (page - 1) * page_size + 1;
  /** @type {(text: string, number: number) => HTMLElement} */
  const step = (text, number) =>
    Object.assign(
      button(text, () => turn(number), "small"),
      { disabled: number < 1 || number > page_count },
    );
  return h(
    "footer",
    "pager",
    h(
      "span",
      "muted",
      label && `${label} `,
      t("{first}–{last} of {all}", { first, last: first + items.length - 1, all: filtered_count }),
    ),
    page_count > 1 && [step(t("Previous"), page - 1), step(t("Next"), page + 1)],
  );
}
