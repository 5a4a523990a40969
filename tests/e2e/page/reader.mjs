// What a reader does with the page, and what they see.
import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import {createHash} from 'node:crypto';

import {Browser} from './browser.mjs';

const BOX_HEIGHT = 20;

export const browser = await Browser.start();

// The arguments of a file of checks: CHECK PAGE [PROFCTL...], where PAGE is a file or an address.
const [check, page, ...profctlCommand] = process.argv.slice(2);
export {page};

export async function runCheck(checks) {
  try {
    await browser.open(page);
    await checks[check]();
    assert.deepEqual(browser.problems, []);
  } finally {
    await browser.close();
  }
}

export const profctl = (...words) =>
  JSON.parse(
    execFileSync(profctlCommand[0], [...profctlCommand.slice(1), ...words, '--json'], {
      stdio: ['ignore', 'pipe', 'pipe'],
    }),
  );

// The page writes its address after a pause, and timers run in order.
export async function address() {
  const fragment = await browser.run(
    () => new Promise((resolve) => setTimeout(() => resolve(location.hash.slice(1)), 100)),
  );
  return Object.fromEntries(new URLSearchParams(fragment));
}
export const spanIn = async (name) => (await address())[name]?.split(',').map(Number);

// Opens the page again, with more in its address.
export async function openWith(fields) {
  const url = new URL(await browser.run(() => location.href));
  url.hash = new URLSearchParams({
    ...Object.fromEntries(new URLSearchParams(page.split('#')[1])),
    ...fields,
  });
  await browser.open(url.href);
}

export const selectedSamples = async () =>
  Number((await browser.text('#selected-samples')).replace(/,| samples?$/g, ''));
export const selectedRate = () => browser.text('#selection b');
export const show = (measure) => browser.click(`#measures [value=${measure}]`);
export const shown = () => browser.text('#measures [aria-pressed=true]');
export const tableColumn = (selector) => browser.texts('#functions td' + selector);
export const tableFunctions = () => tableColumn('.name button');

export const flamePixels = async () =>
  createHash('sha256')
    .update(await browser.run(() => document.getElementById('flame').toDataURL()))
    .digest('hex');

// `share` of the way along the plot.
export async function onTimeline(share, y = 100) {
  const bounds = await browser.boundsOf('#timeline');
  const left = await browser.run(() =>
    parseFloat(getComputedStyle(document.body).getPropertyValue('--gutter')),
  );
  return {x: bounds.x + left + share * (bounds.width - left), y: bounds.y + y};
}

export async function onFlame(share, level) {
  await browser.boundsOf('#flame-scroll');
  const bounds = await browser.boundsOf('#flame');
  return {x: bounds.x + share * bounds.width, y: bounds.y + (level + 0.5) * BOX_HEIGHT};
}

export async function select(from, to, options) {
  await browser.drag(await onTimeline(from), await onTimeline(to), options);
}

export async function tooltipAt(point) {
  await browser.hover(point);
  return browser.run(() =>
    document.getElementById('tooltip').hidden ? '' : document.getElementById('tooltip').innerText,
  );
}

export const boxName = async (share, level) =>
  (await tooltipAt(await onFlame(share, level))).split('\n')[0];

export async function findBox(name, level) {
  for (let share = 0.02; share < 1; share += 0.04)
    if ((await boxName(share, level)) === name) return onFlame(share, level);
  throw new Error(`no box at level ${level} is ${name}`);
}

export async function search(text) {
  await browser.click('#search');
  await browser.run(() => document.getElementById('search').select());
  await browser.type(text);
  return browser.text('#matches');
}

export function assertNear(actual, expected, slack) {
  const number = typeof actual === 'string' ? parseFloat(actual.replace('−', '-')) : actual;
  assert.ok(
    Math.abs(number - expected) <= slack,
    `${actual} is not within ${slack} of ${expected}`,
  );
}
