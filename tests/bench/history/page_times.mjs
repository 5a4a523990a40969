// Usage: node page_times.mjs ADDRESS INCIDENT_MS
//
// Prints the median seconds that the page takes for each view, by the browser's own clock.
import assert from 'node:assert/strict';

import {Browser} from '../../e2e/page/browser.mjs';

const ROUNDS = 5;
const [address, incident] = process.argv.slice(2);
const times = {week: [], findings: [], cpu: [], waits: []};

// Runs before the page's own script, and notes when each part is done.
function watch() {
  window.done = {};
  new MutationObserver((changes) => {
    for (const {target, oldValue} of changes) {
      if (oldValue === 'true' && target.ariaBusy === 'false')
        window.done[target.id || 'views'] ??= performance.now();
    }
  }).observe(document, {subtree: true, attributeFilter: ['aria-busy'], attributeOldValue: true});
}

const browser = await Browser.start();
try {
  await browser.send('Page.addScriptToEvaluateOnNewDocument', {source: `(${watch})()`});
  for (let round = 0; round < ROUNDS; round++) {
    await browser.open(address);
    const {views, findings} = await browser.run(() => window.done);
    assert.ok((await browser.texts('#marks .finding')).length > 0);
    assert.match(await browser.text('#when'), /7 days/);
    times.week.push(views);
    times.findings.push(Math.max(views, findings));
    for (const view of ['cpu', 'waits']) {
      const began = await browser.run(
        (fragment) => {
          window.done = {};
          location.hash = fragment;
          return performance.now();
        },
        `view=${view}&visible=${incident - 30e3},${Number(incident) + 30e3}`,
      );
      await browser.settle();
      assert.ok((await browser.texts('#functions tbody tr')).length > 0);
      assert.doesNotMatch(await browser.text('#notices'), /summaries/);
      times[view].push((await browser.run(() => window.done.views)) - began);
    }
  }
  assert.deepEqual(browser.problems, []);
} finally {
  await browser.close();
}
const median = (values) => values.sort((a, b) => a - b)[ROUNDS >> 1] / 1000;
console.log(
  JSON.stringify(
    Object.fromEntries(Object.entries(times).map(([name, values]) => [name, median(values)])),
  ),
);
