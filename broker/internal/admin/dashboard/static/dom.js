// Describes pages as plain values, and brings the document in line with them.
// Strings only ever become text nodes or attribute values. Nodes are changed in
// place, so that a refresh keeps focus, selection, scrolling and typed text.

/** @typedef {string | number | boolean | null | undefined | ((event: any) => unknown)} Prop */
/** @typedef {{tag: string, props: Record<string, Prop>, children: Child[]}} Tag */
/** @typedef {Tag | string | number | false | null | undefined | Children} Child */
/** @typedef {ReadonlyArray<Child>} Children */

const svgTags = new Set(["svg", "path", "rect", "line", "g"]);

/** @type {WeakMap<Node, {key: string, props: Record<string, Prop>}>} */
const drawn = new WeakMap();

/**
 * Describes an element.
 * @param {string} name a tag, then any classes, as in "td.number"
 * @param {Record<string, Prop>} [props] attributes, on… handlers, and a key that follows the element through a list
 * @param {Child[]} children
 * @returns {Tag}
 */
export function h(name, props = {}, ...children) {
  const [tag = "", ...classes] = name.split(".");
  return { tag, props: { ...props, class: [...classes, props.class].filter(Boolean).join(" ") || null }, children };
}

/**
 * Makes content the children of parent.
 * @param {Element} parent
 * @param {Child} content
 * @param {boolean} [gently] leave selected text as it is, and keep a table row that is in use though it left its list
 */
export function patch(parent, content, gently = false) {
  const wanted = flatten(content, "", new Map());
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key ?? "";
    if (wanted.has(key)) kept.set(key, node);
    else if (gently && node instanceof HTMLTableRowElement && inUse(node)) node.classList.add("stale");
    else node.remove();
  }

  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(child);
    update(node, key, child, gently);
    while (next && !wanted.has(drawn.get(next)?.key ?? "")) next = next.nextSibling;
    // Moving a node would blur it, so the others move around one that is in use.
    if (node === next || (kept.has(key) && inUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Removes each row that patch has kept, if another table now has it. The focus goes with it.
 * @param {Element} root
 */
export function dropMovedRows(root) {
  for (const old of root.querySelectorAll("tr.stale")) {
    const rows = [...root.querySelectorAll("tr:not(.stale)")];
    const moved = rows.find((row) => drawn.get(row)?.key === drawn.get(old)?.key);
    if (!moved) continue;
    if (old.contains(document.activeElement)) moved.querySelector("a")?.focus({ preventScroll: true });
    old.remove();
  }
}

/**
 * Gives each child a key: its own, or its place, in which absent children count.
 * @param {Child} child
 * @param {string} place
 * @param {Map<string, Tag | string>} into
 */
function flatten(child, place, into) {
  if (typeof child === "number" || typeof child === "string") {
    if (child !== "") into.set(place, String(child));
  } else if (child && "tag" in child) {
    const key = `${child.tag} ${child.props.key ?? place}`;
    into.set(into.has(key) ? `${place} ${key}` : key, child);
  } else if (child) {
    child.forEach((item, index) => flatten(item, `${place}/${index}`, into));
  }
  return into;
}

/** @param {Tag | string} child */
function create(child) {
  if (typeof child === "string") return document.createTextNode(child);
  if (svgTags.has(child.tag)) return document.createElementNS("http://www.w3.org/2000/svg", child.tag);
  return document.createElement(child.tag);
}

/** @type {(node: ChildNode, key: string, child: Tag | string, gently: boolean) => void} */
function update(node, key, child, gently) {
  const old = drawn.get(node)?.props ?? {};
  drawn.set(node, { key, props: typeof child === "string" ? {} : child.props });
  if (typeof child === "string") {
    if (node.nodeValue !== child && !(gently && selected(node))) node.nodeValue = child;
  } else if (node instanceof Element) {
    for (const name of Object.keys({ ...old, ...child.props })) {
      if (name !== "key" && old[name] !== child.props[name]) setProp(node, name, child.props[name]);
    }
    node.classList.toggle("stale", false);
    patch(node, child.children, gently);
  }
}

/** @type {(element: Element, name: string, value: Prop) => void} */
function setProp(element, name, value) {
  if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
  else if (name === "value") Reflect.set(element, name, value ?? "");
  else if (value === false || value === null || value === undefined) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}

/** @param {Node} node */
function selected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/** @param {Node} node */
function inUse(node) {
  return node.contains(document.activeElement) || selected(node);
}
