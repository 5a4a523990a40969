// Elements, canvases and the tooltip. Names from profiled processes only ever become text nodes.

/** @typedef {string | Node} Child */

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {(id: string) => HTMLInputElement} */
export const fieldById = (id) => /** @type {HTMLInputElement} */ (byId(id));
/** @type {(id: string) => HTMLCanvasElement} */
export const canvasById = (id) => /** @type {HTMLCanvasElement} */ (byId(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function element(tag, properties, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties).append(...children);
  return made;
}

/**
 * A button that `refill` knows again by its key.
 * @param {string} key
 * @param {Partial<HTMLButtonElement>} properties
 * @param {Child[]} children
 */
export function keyedButton(key, properties, ...children) {
  return element('button', {value: key, ...properties}, ...children);
}

/**
 * Replaces the children. If the keyboard's focus was among them, it stays there.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function refill(parent, children) {
  const focused = document.activeElement;
  const key =
    focused instanceof HTMLButtonElement && parent.contains(focused) ? focused.value : null;
  parent.replaceChildren(...children);
  if (key === null) return;
  const buttons = [...parent.querySelectorAll('button')];
  parent.tabIndex = -1;
  (buttons.find((button) => button.value === key) ?? buttons[0] ?? parent).focus({
    preventScroll: true,
  });
}

/** @type {Promise<unknown>} */
let press = Promise.resolve();
window.addEventListener('pointerdown', ({target}) => {
  if (!(target instanceof Element && target.closest('button, tr, .lane'))) return;
  press = new Promise((resolve) => {
    // The click comes just after the release. A context menu takes the release away.
    for (const end of ['pointerup', 'pointercancel', 'contextmenu', 'blur'])
      window.addEventListener(end, () => setTimeout(resolve), {once: true});
  });
});

/** An element that is replaced while it is pressed gets no click, so drawing waits for this. */
export const afterPress = () => press;

/** @type {(text: string) => HTMLElement} */
export const remark = (text) => element('p', {className: 'remark'}, text);

/** @param {string} color */
export function swatch(color) {
  const made = element('span', {className: 'swatch'});
  made.style.background = color;
  return made;
}

/** @type {(name: string) => string} */
export const themeValue = (name) =>
  getComputedStyle(document.documentElement)
    .getPropertyValue('--' + name)
    .trim();

/**
 * Sizes the canvas for the screen's density, and clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function prepareCanvas(canvas, height) {
  canvas.style.height = height + 'px';
  const width = canvas.clientWidth;
  const density = Math.min(window.devicePixelRatio || 1, 16000 / height);
  canvas.width = Math.round(width * density);
  canvas.height = Math.round(height * density);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  context.scale(density, density);
  context.font = '11px ' + getComputedStyle(document.body).fontFamily;
  context.textBaseline = 'middle';
  return {context, width};
}

/**
 * @param {{clientX: number, clientY: number}} point
 * @param {(Child | Child[])[]} lines
 */
export function showTooltip(point, lines) {
  const tooltip = byId('tooltip');
  tooltip.hidden = lines.length === 0;
  tooltip.replaceChildren(...lines.map((line) => element('div', {}, ...[line].flat())));
  /** @type {(at: number, size: number, room: number) => number} */
  const place = (at, size, room) => Math.max(4, at + 16 + size < room ? at + 16 : at - 12 - size);
  const room = document.documentElement;
  tooltip.style.left = place(point.clientX, tooltip.offsetWidth, room.clientWidth) + 'px';
  tooltip.style.top = place(point.clientY, tooltip.offsetHeight, room.clientHeight) + 'px';
}

export function hideTooltip() {
  byId('tooltip').hidden = true;
}
