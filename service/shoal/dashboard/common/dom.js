// Building elements. Strings only ever become text nodes, so users' text stays text.

const SVG_TAGS = new Set(["svg", "path"]);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `h("a.button.primary", { href }, "Open")`. Empty children are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") setStyle(element, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(rest));
  return element;
}

function setStyle(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
}

/** Replace the children, unless they would be the same: selections and tooltips then survive. */
export function fill(element, ...children) {
  const fresh = h("div", null, children).childNodes;
  const old = element.childNodes;
  const same = fresh.length === old.length && [...old].every((at, i) => at.isEqualNode(fresh[i]));
  if (!same) element.replaceChildren(...fresh);
}

/** A list that keeps its elements, and so the focus. `create` returns `{ element, update }`. */
export function keyedList(parent, keyOf, create) {
  let rows = new Map();
  return (items) => {
    const before = rows;
    rows = new Map(items.map((item) => [keyOf(item), before.get(keyOf(item)) ?? create(item)]));
    for (const [key, row] of before) if (!rows.has(key)) row.element.remove();
    let next = parent.firstElementChild;
    for (const item of items) {
      const { element, update } = rows.get(keyOf(item));
      update(item);
      if (element === next) next = next.nextElementSibling;
      else parent.insertBefore(element, next);
    }
  };
}
