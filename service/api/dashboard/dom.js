// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

const flatten = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(element, classes, content) {
  const attributes = content[0]?.constructor === Object ? content.shift() : {};

  if (classes.length > 0) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...flatten(content));
  return element;
}

/** h("a.name", {href}, "text", child, [more]). The attributes are optional, and empty children are left out. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, content);
}

export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}

function patch(old, next) {
  if (old.nodeName !== next.nodeName || old.dataset?.key !== next.dataset?.key) {
    old.replaceWith(next);
  } else if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== next.data) old.data = next.data;
  } else {
    for (const name of old.getAttributeNames()) {
      if (!next.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of next.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    old.onclick = next.onclick;
    show(old, [...next.childNodes]);
  }
}

/**
 * Gives `parent` these children, and changes only what differs, so that a refresh keeps the focus and the selection.
 * Elements with different `data-key`s are never taken for each other. Of the handlers only `onclick` is updated.
 */
export function show(parent, ...children) {
  const old = [...parent.childNodes];
  const next = flatten(children).map((child) => (child instanceof Node ? child : new Text(child)));

  for (const [index, child] of next.entries()) {
    if (index < old.length) patch(old[index], child);
    else parent.append(child);
  }
  for (const child of old.slice(next.length)) child.remove();
}
