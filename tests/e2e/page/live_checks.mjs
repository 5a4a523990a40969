// Usage: node live_checks.mjs CHECK ADDRESS PROFCTL...
//
// The page shows what a daemon records of this machine. Only the tests' own workloads are looked at.
import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import {existsSync, readFileSync} from 'node:fs';
import {join} from 'node:path';

import {
  address,
  assertNear,
  boxName,
  browser,
  findBox,
  openWith,
  profctl,
  runCheck,
  selectedRate,
  selectedSamples,
  shown,
  spanIn,
  tableColumn,
  tableFunctions,
} from './reader.mjs';

const isShown = (selector) =>
  browser.run((s) => document.querySelector(s).offsetHeight > 0, selector);
const asked = (route) =>
  [...browser.requests.values()].filter((request) => request.route === route);

async function download(label) {
  const earlier = browser.finishedDownloads;
  await browser.click('#downloads button', label);
  const outcome = await browser.text('#outcome');
  assert.match(outcome, /^Downloaded /);
  const file = join(browser.directory, /profd-[^,]*\w/.exec(outcome)[0]);
  await browser.until(file, () => browser.finishedDownloads > earlier);
  return file;
}

await runCheck({
  async convoy() {
    await browser.click('#findings button', 'threads of demo_load waited for a lock');
    assert.equal(await shown(), 'Waiting');
    assert.equal((await tableFunctions())[0], 'look_up_price');
    assertNear((await tableColumn(':first-child'))[0], 8, 2);
    assert.match(await browser.text('#lines code'), /^demo_load\.c:\d+$/);
    assert.equal((await browser.texts('.lane .holder')).length, 8);
    await browser.click('.lane .holder');
    assert.equal((await tableFunctions())[0], 'regex_backtrack');
  },

  async spike() {
    await browser.click('#findings button', 'spin_a started');
    assert.equal(await shown(), 'On CPU');
    assert.equal(await boxName(0.5, 1), 'spin_a');
    assert.deepEqual(
      [await tableColumn('.process'), await tableFunctions()],
      [['spin_a'], ['hot_a']],
    );
    assert.deepEqual(await browser.texts('#callers button'), ['outer']);
  },

  async hostileNames() {
    const name = '</script><img src=x onerror=alert(1)>;f 1';
    await browser.choose('#program', '</script><!--');
    await browser.click('#show-lanes');
    await browser.click('#functions td button', name);
    await browser.choose('#group', 'By thread');
    await browser.reload();
    assert.equal(await browser.text('#details h3'), name);
    assert.ok((await browser.texts('.lane span')).includes('\\x1b[2J'));
    assert.equal(await browser.run(() => document.images.length), 0);
    assert.ok(readFileSync(await download('folded'), 'utf8').includes('<img src=x'));
  },

  async nonClockEvent() {
    await browser.choose('#event', 'page-faults');
    assert.equal(await browser.text('#timeline-title'), 'page-faults/s');
    const {visible, pid} = await address();
    const [since, until] = visible.split(',').map((ms) => '@' + ms / 1000);
    const {total} = profctl(
      'top',
      '--since',
      since,
      '--until',
      until,
      '--pid',
      pid,
      '--event',
      'page-faults',
    ).top;
    const rate = (await selectedRate())
      .replace(/([\d.]+)K/, (_, thousands) => 1000 * thousands)
      .replace(/([\d.]+)M/, (_, millions) => 1e6 * millions);
    assert.ok(total.per_second > 0);
    assertNear(rate, total.per_second, total.per_second / 100);
    assert.match(rate, / page-faults\/s$/);
  },

  // Of the daemon, a capture or a bundle, and filtered to spin_a.
  async downloads() {
    const samples = await selectedSamples();
    assert.ok(samples > 50);
    const folded = readFileSync(await download('folded'), 'utf8')
      .trim()
      .split('\n');
    assert.equal(
      folded.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0),
      samples,
    );
    assert.equal(
      execFileSync('perf', ['script', '-F', 'pid', '-i', await download('perf.data')])
        .toString()
        .trim()
        .split('\n').length,
      samples,
    );
    assert.ok(execFileSync('zcat', [await download('pprof')]).includes('hot_a'));
    assert.equal(Number(profctl('top', '-i', await download('bundle')).top.total.samples), samples);
    console.log((await isShown('#keep')) ? 'live' : 'kept');
    await browser.open(await download('page'));
    assert.equal(await selectedSamples(), samples);
  },

  async keep() {
    const samples = await selectedSamples();
    await browser.click('#keep');
    await browser.click('#keep');
    const {captures} = profctl('list');
    assert.equal(captures.length, 1);
    assert.match(
      await browser.text('#outcome'),
      new RegExp(`^Kept as capture ${captures[0].id}, with only pid`),
    );
    assert.equal(Number(profctl('top', '--capture', captures[0].id).top.total.samples), samples);
    await browser.until(
      'its mark',
      async () => (await browser.texts('#marks .capture')).length === 1,
    );
    await browser.click('#marks .capture');
    assert.deepEqual(await spanIn('range'), [captures[0].start, captures[0].end].map(Date.parse));
  },

  // The test acts on each line that this prints.
  async followsAndRecovers() {
    await openWith({program: 'spin_a'});
    await browser.click('#follow');
    assert.equal(await browser.run(() => document.querySelectorAll('#functions td').length), 0);
    console.log('start the load');
    await browser.until('the load', async () => (await tableFunctions())[0] === 'hot_a');
    console.log('stop the daemon');
    await browser.until('a message', () => isShown('#trouble'));
    assert.match(await browser.text('#trouble'), /profd.*This page keeps trying\.$/s);
    console.log('start the daemon');
    await browser.until('the message to go', async () => !(await isShown('#trouble')));
    await browser.until('the hole', async () =>
      (await browser.text('#notices')).includes('not recording'),
    );
    assert.equal((await tableFunctions())[0], 'hot_a');
  },

  // The daemon is stopped meanwhile, so no answer comes.
  async cancelsSuperseded() {
    console.log('pause the daemon');
    await browser.until('the pause', () => existsSync(process.env.PAUSED));
    const click = (view) =>
      browser.run((v) => document.querySelector(`#measures [value=${v}]`).click(), view);
    const ofWaits = () => asked('browse').find(({body}) => body.includes('MEASURE_WAITS'));
    await click('waits');
    await browser.until('the request', ofWaits);
    await click('cpu');
    await browser.until('its end', () => ofWaits().cancelled);
  },

  async keptWithReason() {
    assert.equal(await shown(), 'Waiting');
    await browser.click('#measures [value=cpu]');
    assert.equal(
      await browser.text('#empty'),
      'This was kept with --reason, so it has no CPU samples.',
    );
  },

  // The view ends in the future, and the load starts only when this says so.
  async fillsIn() {
    await openWith({program: 'spin_a'});
    console.log('start the load');
    await browser.until('the load', async () => (await tableFunctions())[0] === 'hot_a');
  },

  // The history has an earlier boot, that is too long to read from samples.
  async longHistory() {
    assert.equal((await browser.texts('#marks .reboot')).length, 1);
    assert.match(await browser.text('#notices'), /is drawn from summaries/);
    await browser.choose('#program', 'db');
    const summarized = await selectedRate();
    assert.deepEqual((await tableFunctions()).slice(0, 1), ['scan_index']);
    await browser.click(await findBox('scan_index', 2));
    await browser.click('#notices button');
    assert.doesNotMatch(await browser.text('#notices'), /summaries/);
    assert.equal(await boxName(0.5, 2), 'main');
    assert.deepEqual(await browser.texts('#callers button'), ['run_query']);
    assertNear(await selectedRate(), parseFloat(summarized), 0.011);
  },
});
