// Text only ever enters the page as text nodes, never as markup.
const SVG = "http://www.w3.org/2000/svg";

// An attribute that starts with "on" is a handler. Children that are false, null or empty are left out.
function fill(made, attributes, children) {
  made.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = made.handlers[name] = value;
    else if (value !== false && value !== null && value !== undefined) made.setAttribute(name, value);
  }
  made.append(...children.flat().filter((child) => child));
  return made;
}

export const element = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const shape = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

// Makes `parent` hold the like of `children`, but keeps the elements that it has: with them stay the focus, a
// selection, an open <details> and what is being typed. Elements are matched by tag and `data-key`.
export function update(parent, ...children) {
  const focused = document.activeElement;
  updateChildren(parent, children.flat().filter((child) => child));
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function updateChildren(parent, wanted) {
  const spare = new Map();
  for (const child of parent.childNodes) spare.set(identity(child), [...(spare.get(identity(child)) ?? []), child]);
  const kept = wanted.map((child) => updated(spare.get(identity(child))?.shift(), child));
  for (const child of [...spare.values()].flat()) child.remove();
  kept.forEach((child, at) => {
    if (parent.childNodes[at] !== child) parent.insertBefore(child, parent.childNodes[at] ?? null);
  });
}

function updated(old, wanted) {
  if (!old) return wanted;
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  Object.assign(old, wanted.handlers);
  updateChildren(old, [...wanted.childNodes]);
  return old;
}
