// @ts-check
// Builds elements. Strings only ever become text nodes.

/** @typedef {Node | string | number | false | null | undefined} Child */

/**
 * @param {string} selector A tag with classes, as `span.badge.deny`.
 * @param {Record<string, unknown>} properties
 * @param {Child[]} children
 * @returns {any}
 */
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes.filter(Boolean));
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  const shown = children.filter((child) => child || child === 0);
  element.replaceChildren(...shown.map((child) => (child instanceof Node ? child : String(child))));
}

/** @param {string} id @returns {any} */
export const byId = (id) => document.getElementById(id);

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * Fills an element again only if its data differs, so that focus, selection and a click that is
 * under way survive polling.
 * @param {Element} element @param {unknown} data @param {() => Child[]} children
 */
export function redraw(element, data, children) {
  const key = JSON.stringify(data);
  if (drawn.get(element) === key) return;
  drawn.set(element, key);
  fill(element, ...children());
}

let toastTimer = 0;

/** @param {string} text @param {boolean} failed */
export function toast(text, failed = false) {
  const element = Object.assign(byId('toast'), { textContent: text, hidden: false });
  element.classList.toggle('failed', failed);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), failed ? 12000 : 4000);
}

/**
 * A button that is disabled while its work goes on, and shows a failure.
 * @param {string} classes @param {string} label @param {() => Promise<unknown>} work
 * @returns {HTMLButtonElement}
 */
export function action(classes, label, work) {
  const button = h(`button.${classes}`, {}, label);
  button.onclick = async () => {
    button.disabled = true;
    await work().catch((error) => toast(error.message, true));
    button.disabled = false;
  };
  return button;
}

/** @param {string} title @param {Child[]} text */
export const empty = (title, ...text) => h('div.empty', {}, h('strong', {}, title), h('p', {}, ...text));

/**
 * Asks before something that is hard to take back.
 * @param {string} title @param {Child[]} body @param {string} verb
 * @returns {Promise<boolean>}
 */
export function confirmed(title, body, verb) {
  const dialog = h('dialog', {}, h('h2', {}, title), h('div', {}, ...body), h('footer', {},
    h('button', { autofocus: true, onclick: () => dialog.close() }, 'Cancel'),
    h('button.primary', { onclick: () => dialog.close('yes') }, verb)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === 'yes');
    };
  });
}
