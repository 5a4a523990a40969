// Drives headless Chromium over its DevTools pipe, with real mouse and keyboard events.
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {mkdtempSync, rmSync, writeFileSync} from 'node:fs';
import {tmpdir} from 'node:os';
import {join} from 'node:path';
import {pathToFileURL} from 'node:url';

const SHIFT = 8;

export class Browser {
  // Exceptions, console errors, dialogs and requests for anything but the page.
  problems = [];
  #pending = new Map();
  #nextId = 1;
  #session;
  #onLoad;

  static async start({width = 1280, height = 1000, scale = 1} = {}) {
    const browser = new Browser();
    const {targetId} = await browser.send('Target.createTarget', {url: 'about:blank'});
    browser.#session =
        (await browser.send('Target.attachToTarget', {targetId, flatten: true})).sessionId;
    for (const domain of ['Page', 'Runtime', 'Log', 'Network'])
      await browser.send(domain + '.enable');
    await browser.send(
        'Emulation.setDeviceMetricsOverride',
        {width, height, deviceScaleFactor: scale, mobile: false});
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
          '--host-resolver-rules=MAP * ~NOTFOUND',
          '--remote-debugging-pipe',
          '--user-data-dir=' + this.directory,
          ...(process.getuid() === 0 ? ['--no-sandbox'] : []),
        ],
        {
          stdio: ['ignore', 'ignore', 'ignore', 'pipe', 'pipe'],
          env: {...process.env, HOME: this.directory, TZ: 'UTC'}
        });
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
    if (method === 'Page.loadEventFired') this.#onLoad?.();
    if (method === 'Page.javascriptDialogOpening') {
      this.send('Page.handleJavaScriptDialog', {accept: false});
    }
    if (method === 'Page.javascriptDialogOpening' || method === 'Runtime.exceptionThrown' ||
        (method === 'Log.entryAdded' && params.entry.level === 'error') ||
        (method === 'Network.requestWillBeSent' && params.type !== 'Document' &&
         !params.request.url.startsWith('data:'))) {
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
    const loaded = new Promise((resolve) => this.#onLoad = resolve);
    await this.send(method, params);
    await loaded;
    await this.settle();
  }

  open(file) {
    return this.#load('Page.navigate', {url: pathToFileURL(file).href});
  }

  reload() {
    return this.#load('Page.reload');
  }

  // Runs the function in the page.
  async run(action, ...args) {
    const {result, exceptionDetails} = await this.send('Runtime.evaluate', {
      expression: `(${action})(...${JSON.stringify(args)})`,
      awaitPromise: true,
      returnByValue: true
    });
    if (exceptionDetails) throw new Error(exceptionDetails.exception.description);
    return result.value;
  }

  // Waits until the page has drawn all that follows from the last input.
  async settle() {
    await this.run(() => new Promise(requestAnimationFrame));
    while (await this.run(() => document.body.getAttribute('aria-busy')) !== 'false') {
      if (this.problems.length > 0) throw new Error(this.problems.join('\n'));
      await new Promise((resolve) => setTimeout(resolve, 20));
    }
  }

  text(selector) {
    return this.run((s) => document.querySelector(s).innerText, selector);
  }

  boundsOf(selector) {
    return this.run((s) => document.querySelector(s).getBoundingClientRect().toJSON(), selector);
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
    for (let i = 1; i <= moves; i++) {
      await this.#mouse('mouseMoved', {x: from.x + (to.x - from.x) * i / moves, y: to.y}, held);
    }
    await this.#mouse('mouseReleased', to, {...held, buttons: 0});
    await this.settle();
  }

  // A point, or the middle of an element.
  async click(target) {
    const bounds = typeof target === 'string' && await this.boundsOf(target);
    const point =
        bounds ? {x: bounds.x + bounds.width / 2, y: bounds.y + bounds.height / 2} : target;
    await this.drag(point, point, {moves: 0});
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
