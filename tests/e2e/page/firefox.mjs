// Usage: node firefox.mjs ADDRESS
//
// Follows the convoy of PlayShop to its holder in headless Firefox, through Marionette.
import assert from 'node:assert/strict';
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync} from 'node:fs';
import {connect} from 'node:net';
import {tmpdir} from 'node:os';
import {join} from 'node:path';
import {setTimeout as pause} from 'node:timers/promises';

async function until(what, holds) {
  for (const end = Date.now() + 90e3; !(await holds()); await pause(50))
    assert.ok(Date.now() < end, 'gave up waiting for ' + what);
}

// A message is its length in bytes, a colon, and JSON.
function marionetteOn(port) {
  const socket = connect(port, '127.0.0.1').setEncoding('latin1');
  const pending = [];
  let unread = '';
  socket.on('data', (bytes) => {
    unread += bytes;
    for (
      let head;
      (head = /^\d+:/.exec(unread)?.[0]) && unread.length >= head.length + parseInt(head);
    ) {
      const message = JSON.parse(Buffer.from(unread.substr(head.length, parseInt(head)), 'latin1'));
      unread = unread.slice(head.length + parseInt(head));
      if (Array.isArray(message)) pending[message[1]](message.slice(2));
    }
  });
  socket.unref();
  return async (command, parameters = {}) => {
    const message = JSON.stringify([0, pending.length, command, parameters]);
    socket.write(`${Buffer.byteLength(message)}:${message}`);
    const [error, result] = await new Promise((resolve) => pending.push(resolve));
    if (error) throw new Error(`${command}: ${error.message}`);
    return result?.value;
  };
}

const profile = mkdtempSync(join(tmpdir(), 'profd-firefox-'));
// Without names, it reaches nothing but the page.
writeFileSync(
  join(profile, 'user.js'),
  'user_pref("marionette.port", 0);\nuser_pref("network.dns.disabled", true);\nuser_pref("network.proxy.type", 0);\n',
);
const firefox = spawn(
  'firefox-esr',
  ['--headless', '--marionette', '--no-remote', '--profile', profile],
  {stdio: 'ignore', env: {PATH: process.env.PATH, HOME: profile}},
);
const exited = once(firefox, 'exit');
try {
  const portFile = join(profile, 'MarionetteActivePort');
  await until('Firefox', () => existsSync(portFile) && readFileSync(portFile).length > 0);
  const send = marionetteOn(Number(readFileSync(portFile, 'utf8')));
  const text = (selector) =>
    send('WebDriver:ExecuteScript', {
      script: 'return document.querySelector(arguments[0])?.textContent',
      args: [selector],
    });
  const click = async (selector) => {
    await until(
      selector,
      async () => (await text(selector)) !== null && (await text('[aria-busy=true]')) === null,
    );
    const found = await send('WebDriver:FindElement', {using: 'css selector', value: selector});
    await send('WebDriver:ElementClick', {id: Object.values(found)[0]});
  };
  const firstRowIs = (name) =>
    until(name, async () => (await text('#functions td.name button')) === name);
  await send('WebDriver:NewSession');
  await send('WebDriver:Navigate', {url: process.argv[2]});
  await click('#marks .finding[title^=lock]');
  await firstRowIs('look_up_price');
  await click('.lane .holder');
  await firstRowIs('regex_backtrack');
  await send('WebDriver:Back');
  await firstRowIs('look_up_price');
} finally {
  firefox.kill();
  await exited;
  rmSync(profile, {recursive: true, force: true, maxRetries: 10});
}
