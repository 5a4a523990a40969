// Drives headless Chromium over its DevTools pipe, with real mouse and keyboard events.
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {mkdtempSync, rmSync, writeFileSync} from 'node:fs';
import {tmpdir} from 'node:os';
import {join} from 'node:path';
import {setTimeout as pause} from 'node:timers/promises';
import {pathToFileURL} from 'node:url';

const CTRL = 2;
const SHIFT = 8;
const KEY_CODES = {
  Tab: 9,
  Enter: 13,
  Escape: 27,
  ArrowLeft: 37,
  ArrowUp: 38,
  ArrowRight: 39,
  ArrowDown: 40,
};

export class Browser {
  // Exceptions, console errors, dialogs and requests for anything but the page and its server.
  problems = [];
  // To the page's server, each with its route and whether it was cancelled.
  requests = new Map();
  // A download's file appears, empty, before this counts it.
  finishedDownloads = 0;
  #origin;
  #pending = new Map();
  #nextId = 1;
  #session;
  #onLoad;

  static async start() {
    const browser = new Browser();
    const {targetId} = await browser.send('Target.createTarget', {url: 'about:blank'});
    browser.#session = (
      await browser.send('Target.attachToTarget', {targetId, flatten: true})
    ).sessionId;
    for (const domain of ['Page', 'Runtime', 'Log', 'Network'])
      await browser.send(domain + '.enable');
    await browser.resize(1280, 1000);
    await browser.send('Browser.setDownloadBehavior', {
      behavior: 'allow',
      downloadPath: browser.directory,
      eventsEnabled: true,
    });
    return browser;
  }

  constructor() {
    this.directory = mkdtempSync(join(tmpdir(), 'profd-chromium-'));
    this.process = spawn(
      process.env.CHROMIUM ?? 'chromium',
      [
        '--headless',
        '--disable-gpu',
        '--disable-quic',
        '--no-first-run',
        '--disable-sync',
        '--disable-background-networking',
        '--disable-component-update',
        '--disable-dev-shm-usage',
        '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
        '--remote-debugging-pipe',
        '--user-data-dir=' + this.directory,
        ...(process.getuid() === 0 ? ['--no-sandbox'] : []),
      ],
      {
        stdio: ['ignore', 'ignore', 'ignore', 'pipe', 'pipe'],
        env: {...process.env, HOME: this.directory, TZ: 'UTC'},
      },
    );
    this.exited = once(this.process, 'exit');
    let unread = '';
    this.process.stdio[4].setEncoding('utf8').on('data', (text) => {
      const messages = (unread + text).split('\0');
      unread = messages.pop();
      for (const message of messages) this.#receive(JSON.parse(message));
    });
  }

  #receive({id, result, error, method, params}) {
    if (id) {
      const {resolve, reject} = this.#pending.get(id);
      return error ? reject(new Error(error.message)) : resolve(result);
    }
    if (method === 'Browser.downloadProgress' && params.state === 'completed')
      this.finishedDownloads++;
    if (method === 'Page.loadEventFired') this.#onLoad?.();
    if (method === 'Page.javascriptDialogOpening') {
      this.send('Page.handleJavaScriptDialog', {accept: false});
    }
    if (
      method === 'Network.requestWillBeSent' &&
      params.request.url.startsWith(this.#origin + '/api/')
    ) {
      this.requests.set(params.requestId, {
        route: params.request.url.split('/').at(-1),
        body: params.request.postData,
      });
    } else if (method === 'Network.loadingFailed' && this.requests.has(params.requestId)) {
      this.requests.get(params.requestId).cancelled = params.canceled;
    } else if (
      method === 'Page.javascriptDialogOpening' ||
      method === 'Runtime.exceptionThrown' ||
      (method === 'Log.entryAdded' &&
        params.entry.level === 'error' &&
        !this.requests.has(params.entry.networkRequestId)) ||
      (method === 'Network.requestWillBeSent' &&
        params.type !== 'Document' &&
        !params.request.url.startsWith('data:'))
    ) {
      this.problems.push(JSON.stringify(params));
    }
  }

  send(method, params = {}) {
    const id = this.#nextId++;
    const sessionId = method.startsWith('Browser.') ? undefined : this.#session;
    this.process.stdio[3].write(JSON.stringify({id, method, params, sessionId}) + '\0');
    return new Promise((resolve, reject) => this.#pending.set(id, {resolve, reject}));
  }

  async #load(method, params) {
    const loaded = new Promise((resolve) => (this.#onLoad = resolve));
    await this.send(method, params);
    await loaded;
    await this.settle();
  }

  // A file or an address.
  async open(target) {
    const url =
      target.startsWith('http:') || target.startsWith('file:')
        ? new URL(target)
        : pathToFileURL(target);
    this.#origin = url.origin;
    await this.#load('Page.navigate', {url: 'about:blank'});
    await this.#load('Page.navigate', {url: url.href});
  }

  async back() {
    await this.run(
      () =>
        new Promise((resolve) => {
          window.addEventListener('popstate', () => resolve(), {once: true});
          history.back();
        }),
    );
    await this.settle();
  }

  async resize(width, height, deviceScaleFactor = 1) {
    await this.send('Emulation.setDeviceMetricsOverride', {
      width,
      height,
      deviceScaleFactor,
      mobile: false,
    });
    await this.settle();
  }

  async useTheme(value) {
    await this.send('Emulation.setEmulatedMedia', {
      features: [{name: 'prefers-color-scheme', value}],
    });
    await this.settle();
  }

  reload() {
    return this.#load('Page.reload');
  }

  // Runs the function in the page.
  async run(action, ...args) {
    const {result, exceptionDetails} = await this.send('Runtime.evaluate', {
      expression: `(${action})(...${JSON.stringify(args)})`,
      awaitPromise: true,
      returnByValue: true,
    });
    if (exceptionDetails) throw new Error(exceptionDetails.exception.description);
    return result.value;
  }

  #nextFrames() {
    return this.run(
      () => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))),
    );
  }

  // Waits until the page has drawn all that follows from the last input.
  async settle() {
    await this.#nextFrames();
    await this.until('the page to settle', () =>
      this.run(() => !document.querySelector('[aria-busy=true]')),
    );
  }

  async until(what, holds, seconds = 90) {
    for (const end = Date.now() + 1000 * seconds; !(await holds()); await pause(10)) {
      if (this.problems.length > 0) throw new Error(this.problems.join('\n'));
      if (Date.now() > end) throw new Error('gave up waiting for ' + what);
    }
  }

  texts(selector) {
    return this.run(
      (s) => [...document.querySelectorAll(s)].map((one) => one.textContent),
      selector,
    );
  }

  text(selector) {
    return this.run((s) => document.querySelector(s).innerText, selector);
  }

  // Scrolls to the first element that the selector matches and that has the text.
  async boundsOf(selector, text = '') {
    const bounds = await this.run(
      async (s, t) => {
        const found = [...document.querySelectorAll(s)].find((one) => one.textContent.includes(t));
        found?.scrollIntoView({block: 'nearest'});
        await new Promise(requestAnimationFrame);
        return found?.getBoundingClientRect().toJSON();
      },
      selector,
      text,
    );
    if (!bounds?.width) throw new Error(`${selector} ${text} is not shown`);
    return bounds;
  }

  #mouse(type, {x, y}, more = {}) {
    return this.send('Input.dispatchMouseEvent', {type, x, y, clickCount: 1, ...more});
  }

  async hover(point) {
    await this.#mouse('mouseMoved', point);
    await this.settle();
  }

  async drag(from, to, {shift = false, moves = 2} = {}) {
    const held = {button: 'left', buttons: 1, modifiers: shift ? SHIFT : 0};
    await this.#mouse('mousePressed', from, held);
    // No hand is quick enough to release before the page redraws.
    await this.#nextFrames();
    for (let i = 1; i <= moves; i++) {
      await this.#mouse('mouseMoved', {x: from.x + ((to.x - from.x) * i) / moves, y: to.y}, held);
    }
    await this.#mouse('mouseReleased', to, {...held, buttons: 0});
    await this.settle();
  }

  // A point, or the middle of an element.
  async click(target, text) {
    const bounds = typeof target === 'string' && (await this.boundsOf(target, text));
    const point = bounds
      ? {x: bounds.x + bounds.width / 2, y: bounds.y + bounds.height / 2}
      : target;
    await this.drag(point, point, {moves: 0});
  }

  async wheel(point, deltaY, {ctrl = false, turns = 1} = {}) {
    for (let i = 0; i < turns; i++)
      await this.#mouse('mouseWheel', point, {deltaX: 0, deltaY, modifiers: ctrl ? CTRL : 0});
    await this.settle();
  }

  async press(...keys) {
    for (const key of keys) {
      const event = {
        key,
        windowsVirtualKeyCode: KEY_CODES[key],
        text: key === 'Enter' ? '\r' : undefined,
      };
      await this.send('Input.dispatchKeyEvent', {type: 'keyDown', ...event});
      await this.send('Input.dispatchKeyEvent', {type: 'keyUp', ...event});
      await this.settle();
    }
  }

  // The first option of a list whose label starts so.
  async choose(selector, label) {
    await this.boundsOf(selector);
    await this.run(
      (s, l) => {
        const list = document.querySelector(s);
        list.value = [...list.options].find((option) => option.text.startsWith(l)).value;
        list.dispatchEvent(new Event('change'));
      },
      selector,
      label,
    );
    await this.settle();
  }

  async type(text) {
    await this.send('Input.insertText', {text});
    await this.settle();
  }

  async screenshot(file) {
    writeFileSync(file, (await this.send('Page.captureScreenshot')).data, 'base64');
  }

  async close() {
    this.send('Browser.close').catch(() => {});
    await this.exited;
    rmSync(this.directory, {recursive: true, force: true, maxRetries: 10});
  }
}
