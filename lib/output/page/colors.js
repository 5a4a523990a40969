// What colours mean: a reason, a group of tasks, or whose code a frame is.
import {hashOf} from './format.js';

/** @type {Record<string, string>} */
export const REASON_COLORS = {
  running: '#2fb394',
  cpu: '#f2994a',
  throttled: '#c2691d',
  lock: '#e5534b',
  condition: '#ec8fc0',
  disk: '#4c7ef3',
  memory: '#a777e3',
  network: '#3fb7dd',
  pipe: '#8fb94a',
  child: '#b08968',
  sleep: '#d4b62c',
  poll: '#7c8fc9',
  stopped: '#a23b72',
  other: '#8a93a3',
};

export const GROUP_COLORS = [
  '#4c7ef3',
  '#f2994a',
  '#2fb394',
  '#a777e3',
  '#ec6a88',
  '#d4b62c',
  '#3fb7dd',
  '#8fb94a',
];
export const OTHERS_COLOR = '#a3abba';

/** @type {Map<string, string>} */
let groupColors = new Map();

/**
 * Gives the busiest groups a colour each. One that had a colour keeps it.
 * @param {string[]} labels
 */
export function assignGroupColors(labels) {
  groupColors = new Map([...groupColors].filter(([label]) => labels.includes(label)));
  const free = GROUP_COLORS.filter((color) => ![...groupColors.values()].includes(color));
  for (const label of labels)
    groupColors.set(label, groupColors.get(label) ?? free.shift() ?? OTHERS_COLOR);
}

/** @type {(label: string) => string} */
export const groupColor = (label) => groupColors.get(label) ?? OTHERS_COLOR;

/** @type {Record<string, [hue: number, spread: number, saturation: number]>} */
export const FRAME_KINDS = {
  program: [14, 20, 85],
  library: [100, 40, 38],
  kernel: [200, 24, 65],
  Python: [50, 6, 90],
  Java: [268, 20, 65],
  JIT: [325, 14, 65],
};

/**
 * A name always has the same shade.
 * @param {{kind: string, name: string}} frame
 * @param {number} lightness
 */
export function frameColor({kind, name}, lightness) {
  const hash = hashOf(name.slice(0, 64)) % 1009;
  const [hue, spread, saturation] = FRAME_KINDS[kind] ?? FRAME_KINDS.program;
  return `hsl(${hue + (spread * hash) / 1009} ${saturation * (lightness < 50 ? 0.65 : 1)}% ${lightness + (hash % 7) - 3}%)`;
}

/** @type {(kind: string) => string} */
export const kindColor = (kind) => frameColor({kind, name: ''}, 58);
