// Builds and updates the document. Nothing here parses markup, so a name is only ever text.

/**
 * @param {Element} element
 * @param {Attributes} attributes  Those that are false or unknown are left out.
 * @param {Content} content
 */
function filled(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    element.setAttribute(name, value === true ? "" : String(value));
  }
  if (Array.isArray(content)) {
    for (const child of content) filled(element, {}, child);
  } else if (content) {
    element.append(content);
  }
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...content: Content[]) => Element} */
export const h = (tag, attributes = {}, ...content) =>
  filled(document.createElement(tag), attributes, content);

/** @type {typeof h} */
export const svg = (tag, attributes = {}, ...content) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * Gives `old` the children of `fresh`, changing only what differs, so that an update takes away
 * neither the focus, a selection nor the element under the pointer.
 * @param {Element} old
 * @param {Element} fresh
 */
function morph(old, fresh) {
  const wanted = [...fresh.childNodes];
  const present = [...old.childNodes];
  for (const extra of present.slice(wanted.length)) extra.remove();
  wanted.forEach((node, i) => {
    const held = present[i];
    if (!held) {
      old.append(node);
    } else if (held.nodeName !== node.nodeName) {
      held.replaceWith(node);
    } else if (held instanceof Element && node instanceof Element) {
      for (const name of held.getAttributeNames()) {
        if (!node.hasAttribute(name)) held.removeAttribute(name);
      }
      for (const { name, value } of node.attributes) {
        if (held.getAttribute(name) !== value) held.setAttribute(name, value);
      }
      morph(held, node);
    } else if (held.nodeValue !== node.nodeValue) {
      held.nodeValue = node.nodeValue;
    }
  });
}

/**
 * @param {HTMLElement} region
 * @param {Content} content
 */
export function render(region, content) {
  const hadFocus = region.contains(document.activeElement);
  morph(region, h("div", {}, content));
  if (hadFocus && !region.contains(document.activeElement)) {
    region.tabIndex = -1;
    region.focus({ preventScroll: true });
  }
}
