'use strict';
// Numbers, times and elements. Names from profiled processes only ever become text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function swatch(color) {
  const made = element('span', {className: 'swatch'});
  made.style.background = color;
  return made;
}

const themeValue = (name) =>
    getComputedStyle(document.documentElement).getPropertyValue('--' + name).trim();

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const pad = (number, digits = 2) => String(number).padStart(digits, '0');
const formatCount = (count) => Math.round(count).toLocaleString('en-US');
const formatPercent = (part, whole) => (whole > 0 ? 100 * part / whole : 0).toFixed(1) + '%';

function formatNumber(value) {
  const size = Math.abs(value);
  if (size >= 1000) {
    return value.toLocaleString('en-US', {notation: 'compact', maximumSignificantDigits: 3});
  }
  return value.toFixed(size >= 100 ? 0 : size >= 10 ? 1 : size >= 0.1 || size === 0 ? 2 : 3);
}

const formatSigned = (value) => (value < 0 ? '−' : '+') + formatNumber(Math.abs(value));

function formatDuration(ms) {
  if (ms < 1000) return Math.round(ms) + ' ms';
  if (ms < 120e3) return Number((ms / 1e3).toFixed(2)) + ' s';
  if (ms < 7200e3) return Number((ms / 60e3).toFixed(1)) + ' min';
  return Number((ms / 3600e3).toFixed(1)) + ' h';
}

// In the reader's time zone, with that many digits after the seconds.
function formatClock(wallMs, digits = 0) {
  const time = new Date(Math.round(wallMs));
  const fraction = digits > 0 ? '.' + pad(time.getMilliseconds(), 3).slice(0, digits) : '';
  return [time.getHours(), time.getMinutes(), time.getSeconds()].map((n) => pad(n)).join(':') +
      fraction;
}

function formatDate(wallMs) {
  const time = new Date(wallMs);
  return [time.getFullYear(), pad(time.getMonth() + 1), pad(time.getDate())].join('-');
}

function formatZone(wallMs) {
  const minutes = -new Date(wallMs).getTimezoneOffset();
  const size = Math.abs(minutes);
  if (minutes === 0) return 'UTC';
  return `UTC${minutes < 0 ? '−' : '+'}${pad(Math.floor(size / 60))}:${pad(size % 60)}`;
}

function describeHole(hole) {
  const what = {
    lost_samples: `${formatCount(hole.count)} samples lost`,
    lost_tracking: 'process tracking lost, so names may be missing',
    throttled: 'sampling throttled by the kernel',
    cpu_offline: 'offline',
    lower_frequency: `frequency lowered to ${hole.count} Hz`,
    shorter_stacks: `stacks cut to ${formatCount(hole.count)} bytes`,
    clock_step: `the clock stepped by ${formatSigned(hole.count / 1e9)} s`,
    suspended: `suspended for ${formatDuration(hole.count / 1e6)}`,
    not_recording: 'not recording',
    evicted: 'no longer held',
    damaged: 'damaged on disk',
    user_share: `samples of user ${hole.count} lack callers or names`,
    lost_names: `the names of ${formatCount(hole.count)} binaries are missing`,
    no_waits: 'waits were not recorded',
    fewer_passes:
        `waits sampled only ${hole.count === 1 ? 'once' : hole.count + ' times'} a second`,
  }[hole.cause] ??
      hole.cause;
  return hole.cpu >= 0 ? `CPU ${hole.cpu}: ${what}` : what;
}

// Sizes the canvas for the screen's density, clears it, and returns its context and width.
function prepareCanvas(canvas, height) {
  canvas.style.height = height + 'px';
  const width = canvas.clientWidth;
  const density = Math.min(window.devicePixelRatio || 1, 16000 / height);
  canvas.width = Math.round(width * density);
  canvas.height = Math.round(height * density);
  const context = canvas.getContext('2d');
  context.scale(density, density);
  context.font = '11px ' + getComputedStyle(document.body).fontFamily;
  context.textBaseline = 'middle';
  return {context, width};
}

// Each line is a string, or a list of strings and elements.
function showTooltip(event, lines) {
  const tooltip = byId('tooltip');
  tooltip.hidden = lines.length === 0;
  tooltip.replaceChildren(...lines.map((line) => element('div', {}, ...[line].flat())));
  const place = (at, size, room) => Math.max(4, at + 16 + size < room ? at + 16 : at - 12 - size);
  const room = document.documentElement;
  tooltip.style.left = place(event.clientX, tooltip.offsetWidth, room.clientWidth) + 'px';
  tooltip.style.top = place(event.clientY, tooltip.offsetHeight, room.clientHeight) + 'px';
}

function hideTooltip() {
  byId('tooltip').hidden = true;
}
