// Usage: node saved_checks.mjs CHECK PAGE.html
import assert from 'node:assert/strict';
import {statSync} from 'node:fs';

import {
  assertNear,
  boxName,
  browser,
  flamePixels,
  onFlame,
  onTimeline,
  page,
  runCheck,
  search,
  select,
  selectedRate,
  selectedSamples,
  show,
  shown,
  tableColumn,
  tableFunctions,
  tooltipAt,
} from './reader.mjs';

const checks = {
  // Prints what each view says, or null for one that cannot be chosen.
  async views() {
    const views = {opening: await shown(), absent: await browser.text('#absent')};
    for (const measure of ['cpu', 'waits', 'wall']) {
      const before = await shown();
      await show(measure);
      if ((await shown()) === before && before !== (await browser.text(`[value=${measure}]`))) {
        views[measure] = null;
        continue;
      }
      const [names, reasons, selves] = await Promise.all(
        ['.name button', '.reason', ':first-child'].map(tableColumn),
      );
      views[measure] = {
        rate: (await browser.texts('#selection b'))[0],
        amount: (await browser.texts('#selected-samples'))[0],
        empty: await browser.text('#empty'),
        idle: await browser.text('#idle-count'),
        notices: await browser.run(() => document.getElementById('notices').textContent),
        rows: names.map((name, i) => [selves[i], reasons[i], name].filter(Boolean).join(' ')),
      };
    }
    console.log(JSON.stringify(views));
  },

  // The scene of saved_waits_test.cc.
  async waits() {
    await select(0.6, 0.9);
    assert.equal(await selectedRate(), '0.50 cores');
    const onCpu = await flamePixels();

    await show('waits');
    assert.equal(await selectedRate(), '3.00 threads');
    assert.deepEqual(await browser.texts('#legend > *'), ['lock', 'disk']);
    const stack = [];
    for (let level = 1; level <= 5; level++) stack.push(await boxName(0.9, level));
    assert.deepEqual(stack, ['db', 'main', 'update', '[lock]', 'futex_wait']);
    assert.match(
      await tooltipAt(await onFlame(0.9, 3)),
      /Self: 2.00 threads · 66.7% · (6|5.99|6.01) s of thread time/,
    );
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
    assert.deepEqual(await tableFunctions(), ['update']);
    assert.deepEqual(await tableColumn(':first-child'), ['+2.00']);
    await browser.click('#reset');
    assert.equal(await shown(), 'Waiting');
    assert.equal(await selectedRate(), '2.00 threads');
  },

  async describe() {
    console.log(
      JSON.stringify({
        samples: await selectedSamples(),
        process: await boxName(0.5, 1),
        functions: await tableFunctions(),
        images: await browser.run(() => document.images.length),
      }),
    );
  },

  // In ten seconds, db runs `scan` throughout, and web `early` for five seconds and then `late`,
  // each at 100 samples a second. web also has a spike of 200 ms at 2 s.
  async interact() {
    assert.equal(await selectedSamples(), 2200);
    const whole = await flamePixels();

    await select(0.3, 0.5);
    assertNear(await selectedSamples(), 400, 2);
    assert.deepEqual([await boxName(0.25, 3), await boxName(0.75, 3)], ['scan', 'early']);
    const early = await flamePixels();
    assert.notEqual(early, whole);

    await select(0.9, 0.6);
    assert.equal(await boxName(0.75, 3), 'late');
    assert.notEqual(await flamePixels(), early);
    assert.ok(!(await tableFunctions()).includes('early'));

    await select(0.2, 0.22);
    assertNear(await selectedSamples(), 240, 4);
    assert.equal((await tableFunctions())[0], 'spike');

    await browser.click('#magnify');
    await select(0.25, 0.75);
    assertNear(await selectedSamples(), 120, 3);

    await browser.click('#reset');
    assert.equal(await flamePixels(), whole);
    await browser.click(await onFlame(0.8, 3));
    assert.deepEqual([await boxName(0.02, 3), await boxName(0.98, 3)], ['late', 'late']);
    await browser.click(await onFlame(0.5, 0));
    assert.equal(await flamePixels(), whole);

    assert.equal(await search('/^(EARLY|late)$/'), '45.5% match');
    assert.notEqual(await flamePixels(), whole);
    assert.equal(await search('/early[/'), 'not a regular expression');

    await browser.click('#reset');
    await browser.click('#legend button');
    assert.equal(await selectedSamples(), 1200);
    assert.equal(await boxName(0.1, 1), 'web');
    await browser.choose('#pid', '9 web');
    assert.equal(await selectedSamples(), 200);

    await browser.click('#reset');
    await select(0.3, 0.5, {shift: true});
    await select(0.6, 0.9);
    assert.deepEqual(await tableFunctions(), ['late', 'early']);
    assert.deepEqual(await tableColumn(':first-child'), ['+1.00', '−1.00']);
    assert.match(await tooltipAt(await onFlame(0.25, 3)), /within sampling noise/);
    await browser.click('#swap');
    const compared = await flamePixels();
    await browser.reload();
    assert.deepEqual(await tableFunctions(), ['early', 'late']);
    assert.equal(await flamePixels(), compared);

    await browser.click('#reset');
    assert.match(await browser.text('#notices'), /a hole: lost samples/);
    assert.match(await tooltipAt(await onTimeline(0.125)), /CPU 3: 42 samples lost/);
    const {height} = await browser.boundsOf('#timeline');
    assert.match(await tooltipAt(await onTimeline(0.75, height - 5)), /I\/O pressure 80%/);
  },

  async empty() {
    await select(0.2, 0.6);
    await browser.click('#compare');
    await search('main');
    assert.equal(await selectedSamples(), 0);
    assert.match(await browser.text('#empty'), /No sample fell in this range: the CPUs were idle/);
  },

  // Half a million samples, evenly spread. It prints how long the page took to open.
  async large() {
    const openMs = await browser.run(() => performance.now());
    assert.equal(await selectedSamples(), 500000);
    const whole = await flamePixels();
    await select(0.1, 0.9, {moves: 10});
    assert.ok(Math.abs((await selectedSamples()) - 400000) < 10000);
    assert.notEqual(await flamePixels(), whole);
    console.log(`${(statSync(page).size / 1e6).toFixed(1)} MB; opened in ${Math.round(openMs)} ms`);
  },
};

await runCheck(checks);
