// Usage: node page_checks.mjs CHECK PAGE.html
//
// Uses the page as a reader would. The tests in this folder make the pages.
import assert from 'node:assert/strict';
import {createHash} from 'node:crypto';
import {statSync} from 'node:fs';

import {Browser} from './browser.mjs';

const [check, file] = process.argv.slice(2);
const browser = await Browser.start();

const selectedSamples = async () =>
    Number((await browser.text('#selected-samples')).replace(/,| samples$/g, ''));
const flamePixels = async () =>
    createHash('sha256')
        .update(await browser.run(() => document.getElementById('flame').toDataURL()))
        .digest('hex');
const tableColumn = (selector) => browser.run(
    (s) => [...document.querySelectorAll('#functions td' + s)].map((cell) => cell.textContent),
    selector);

// `share` of the way along the plot.
async function onTimeline(share, y = 100) {
  const bounds = await browser.boundsOf('#timeline');
  const {left, right} = await browser.run(() => PLOT);
  return {x: bounds.x + left + share * (bounds.width - left - right), y: bounds.y + y};
}

async function onFlame(share, level) {
  const bounds = await browser.boundsOf('#flame');
  return {
    x: bounds.x + share * bounds.width,
    y: bounds.y + (level + 0.5) * await browser.run(() => BOX_HEIGHT)
  };
}

async function select(from, to, options) {
  await browser.drag(await onTimeline(from), await onTimeline(to), options);
}

async function tooltipAt(point) {
  await browser.hover(point);
  return browser.text('#tooltip');
}

const boxName = async (share, level) =>
    (await tooltipAt(await onFlame(share, level))).split('\n')[0];

const show = (measure) => browser.click(`#measures [value=${measure}]`);
const shown = () => browser.text('#measures [aria-pressed=true]');
const selectedRate = () => browser.text('#selection b');

const checks = {
  // Prints what each view says, or null for one that cannot be chosen.
  async views() {
    const views = {opening: await shown(), absent: await browser.text('#absent')};
    for (const measure of ['cpu', 'waits', 'wall']) {
      const before = await shown();
      await show(measure);
      if (await shown() === before && before !== await browser.text(`[value=${measure}]`)) {
        views[measure] = null;
        continue;
      }
      const [names, reasons, selves] =
          await Promise.all(['.name', '.reason', ':first-child'].map(tableColumn));
      views[measure] = {
        rate: await selectedRate(),
        amount: await browser.text('#selected-samples'),
        idle: await browser.text('#idle'),
        notices: await browser.run(() => document.getElementById('notices').textContent),
        rows: names.map((name, i) => [selves[i], reasons[i], name].filter(Boolean).join(' ')),
      };
    }
    console.log(JSON.stringify(views));
  },

  // The scene of page_waits_test.cc.
  async waits() {
    await select(0.6, 0.9);
    assert.equal(await selectedRate(), '0.50 cores');
    const onCpu = await flamePixels();

    await show('waits');
    assert.equal(await selectedRate(), '3.00 threads');
    assert.equal(await browser.text('#legend'), 'lock\ndisk');
    const stack = [];
    for (let level = 1; level <= 5; level++) stack.push(await boxName(0.9, level));
    assert.deepEqual(stack, ['db', 'main', 'update', '[lock]', 'futex_wait']);
    assert.match(
        await tooltipAt(await onFlame(0.9, 3)),
        /Self: 2.00 threads · 66.7% · 6 s of thread time/);
    assert.match(await tooltipAt(await onFlame(0.9, 5)), /Self: 0.00 threads/);
    assert.equal(await boxName(0.1, 3), '</script><img src=x>');

    const waiting = await flamePixels();
    await browser.reload();
    assert.equal(await shown(), 'Waiting');
    assert.equal(await flamePixels(), waiting);

    await show('wall');
    assert.equal(await selectedRate(), '3.50 threads');
    assert.equal(await boxName(0.35, 4), '[running]');
    await show('cpu');
    assert.equal(await flamePixels(), onCpu);

    await show('waits');
    await select(0.1, 0.4, {shift: true});
    assert.deepEqual(await tableColumn('.name'), ['update']);
    assert.deepEqual(await tableColumn(':first-child'), ['+2.00']);
    await browser.click('#reset');
    assert.equal(await shown(), 'Waiting');
    assert.equal(await selectedRate(), '2.00 threads');
  },

  async describe() {
    console.log(JSON.stringify({
      samples: await selectedSamples(),
      process: await boxName(0.5, 1),
      functions: await tableColumn('.name'),
      images: await browser.run(() => document.images.length),
    }));
  },

  // In ten seconds, db runs `scan` throughout, and web `early` for five seconds and then `late`,
  // each at 100 samples a second. web also has a spike of 200 ms at 2 s.
  async interact() {
    assert.equal(await selectedSamples(), 2200);
    const whole = await flamePixels();

    await select(0.3, 0.5);
    assert.equal(await selectedSamples(), 400);
    assert.deepEqual([await boxName(0.25, 3), await boxName(0.75, 3)], ['scan', 'early']);
    const early = await flamePixels();
    assert.notEqual(early, whole);

    await select(0.9, 0.6);
    assert.equal(await boxName(0.75, 3), 'late');
    assert.notEqual(await flamePixels(), early);
    assert.ok(!(await tableColumn('.name')).includes('early'));

    await select(0.2, 0.22);
    assert.equal(await selectedSamples(), 240);
    assert.equal((await tableColumn('.name'))[0], 'spike');

    await browser.click('#magnify');
    await select(0.25, 0.75);
    assert.equal(await selectedSamples(), 120);

    await browser.click('#reset');
    assert.equal(await flamePixels(), whole);
    await browser.click(await onFlame(0.8, 3));
    assert.deepEqual([await boxName(0.02, 3), await boxName(0.98, 3)], ['late', 'late']);
    await browser.click(await onFlame(0.5, 0));
    assert.equal(await flamePixels(), whole);

    await browser.click('#search');
    await browser.type('^(EARLY|late)$');
    assert.equal(await browser.text('#matches'), '45.5% match');
    assert.notEqual(await flamePixels(), whole);
    await browser.type('[');
    assert.equal(await browser.text('#matches'), '0.0% match');

    await browser.click('#reset');
    await browser.click('#legend button');
    assert.equal(await selectedSamples(), 1200);
    assert.equal(await boxName(0.1, 1), 'web');
    await browser.run(() => {
      const list = document.getElementById('process');
      list.value = [...list.options].find((option) => option.text.includes('pid 9')).value;
      list.dispatchEvent(new Event('change'));
    });
    await browser.settle();
    assert.equal(await selectedSamples(), 200);

    await browser.click('#reset');
    await select(0.3, 0.5, {shift: true});
    await select(0.6, 0.9);
    assert.deepEqual(await tableColumn('.name'), ['late', 'early']);
    assert.deepEqual(await tableColumn(':first-child'), ['+1.00', '−1.00']);
    assert.match(await tooltipAt(await onFlame(0.25, 3)), /within sampling noise/);
    await browser.click('#swap');
    const compared = await flamePixels();
    await browser.reload();
    assert.deepEqual(await tableColumn('.name'), ['early', 'late']);
    assert.equal(await flamePixels(), compared);

    assert.match(await browser.text('#notices'), /a hole: lost samples/);
    assert.match(await tooltipAt(await onTimeline(0.125)), /CPU 3: 42 samples lost/);
    const {height} = await browser.boundsOf('#timeline');
    assert.match(await tooltipAt(await onTimeline(0.75, height - 5)), /I\/O pressure 80%/);
  },

  async empty() {
    await select(0.2, 0.6);
    await browser.click('#compare');
    await browser.click('#search');
    await browser.type('main');
    assert.equal(await selectedSamples(), 0);
  },

  // Half a million samples, evenly spread. It prints how long the page's own work takes.
  async large() {
    const openMs = await browser.run(() => performance.getEntriesByType('navigation')[0].duration);
    assert.equal(await selectedSamples(), 500000);
    const whole = await flamePixels();
    await browser.run(() => {
      const request = window.requestAnimationFrame;
      window.redraws = [];
      window.requestAnimationFrame = (callback) => request(() => {
        const began = performance.now();
        callback();
        if (callback.name === 'draw') window.redraws.push(performance.now() - began);
      });
    });
    await select(0.1, 0.9, {moves: 10});
    assert.ok(Math.abs(await selectedSamples() - 400000) < 10000);
    assert.notEqual(await flamePixels(), whole);
    const redraws = (await browser.run(() => window.redraws)).sort((a, b) => a - b);
    console.log(
        `${(statSync(file).size / 1e6).toFixed(1)} MB; opened in ${Math.round(openMs)} ms; ` +
        `median redraw while dragging ${Math.round(redraws[redraws.length >> 1])} ms`);
  },
};

try {
  await browser.open(file);
  await checks[check]();
  assert.deepEqual(browser.problems, []);
} finally {
  await browser.close();
}
