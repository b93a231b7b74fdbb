// Building elements, and bringing old ones up to date. A string only ever becomes a text node or an attribute's value.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: never) => unknown)>} Attributes */

/** @type {WeakMap<Element, Attributes>} */
const handlers = new WeakMap();

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string | null} [attributes] A string is the class.
 * @param {...Child} children
 */
export function h(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @type {(tag: string, attributes: Attributes | string | null, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(...names: (string | false | null | undefined)[]) => string} */
export const classes = (...names) => names.filter(Boolean).join(" ");

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes | string | null | undefined} attributes
 * @param {Child} children
 */
function fill(element, attributes, children) {
  const entries = Object.entries(typeof attributes === "string" ? { class: attributes } : (attributes ?? {}));
  for (const [name, value] of entries) {
    if (typeof value === "function") {
      handlers.set(element, { ...handlers.get(element), [name]: value });
    } else if (value !== false && value != null) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  for (const child of nodes(children)) element.append(child);
  return Object.assign(element, handlers.get(element));
}

/** @type {(child: Child) => Node[]} */
export function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  return !child ? [] : [typeof child === "string" ? new Text(child) : child];
}

/** @type {(node: Node) => string} */
const identity = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : null}`;

/**
 * Makes `parent` show `content`, but keeps the nodes that it can, and with them focus, selection and scrolling.
 * Siblings are matched by tag and `data-key`, in order.
 * @param {Element} parent
 * @param {Child} content
 */
export function patch(parent, content) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const wanted = nodes(content).map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    return old ? update(old, fresh) : fresh;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  /** @type {Node | null} */
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @type {(old: Node, fresh: Node) => Node} */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name in handlers.get(old)) Object.assign(old, { [name]: null });
  handlers.set(Object.assign(old, handlers.get(fresh)), handlers.get(fresh) ?? {});
  if (old instanceof HTMLInputElement) old.checked = fresh.hasAttribute("checked");
  patch(old, [...fresh.childNodes]);
  return old;
}
