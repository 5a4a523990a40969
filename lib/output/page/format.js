// Numbers, times and spans as text, and back.

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
/** @type {(span: Span) => number} */
export const lengthOf = (span) => span[1] - span[0];
/** @type {(a: Span, b: Span) => boolean} */
export const overlaps = (a, b) => a[0] <= b[1] && b[0] <= a[1];
/** @type {(...spans: Span[]) => Span} */
export const hull = (...spans) => [Math.min(...spans.flat()), Math.max(...spans.flat())];

/** @type {(number: number, digits?: number) => string} */
const pad = (number, digits = 2) => String(number).padStart(digits, '0');
/** @type {(count: number) => string} */
export const formatCount = (count) => Math.round(count).toLocaleString('en-US');
/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) =>
  `${formatCount(count)} ${noun}${Math.round(count) === 1 ? '' : 's'}`;
/** @type {(part: number, whole: number) => string} */
export const formatPercent = (part, whole) =>
  (whole > 0 ? (100 * part) / whole : 0).toFixed(1) + '%';
/** @type {(value: number) => string} */
export const formatCompact = (value) =>
  value.toLocaleString('en-US', {notation: 'compact', maximumSignificantDigits: 3});
/** @type {(text: string) => string} */
export const asSentence = (text) =>
  text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? '' : '.');

/** @param {number} value */
export function formatNumber(value) {
  const size = Math.abs(value);
  if (size >= 1000) return formatCompact(value);
  if (size > 0 && size < 0.0005) return '<0.001';
  return value.toFixed(size >= 100 ? 0 : size >= 10 ? 1 : size >= 0.1 || size === 0 ? 2 : 3);
}

/** @type {(value: number) => string} */
export const formatSigned = (value) => (value < 0 ? '−' : '+') + formatNumber(Math.abs(value));

/** @param {number} ms */
export function formatDuration(ms) {
  if (ms < 1000) return Math.round(ms) + ' ms';
  if (ms < 120e3) return Number((ms / 1e3).toFixed(2)) + ' s';
  if (ms < 7200e3) return Number((ms / 60e3).toFixed(1)) + ' min';
  if (ms < 172800e3) return Number((ms / 3600e3).toFixed(1)) + ' h';
  return Number((ms / 86400e3).toFixed(1)) + ' days';
}

/**
 * In the reader's time zone, with that many digits after the seconds.
 * @param {number} wallMs
 */
export function formatClock(wallMs, digits = 0) {
  const time = new Date(Math.round(wallMs));
  const fraction = digits > 0 ? '.' + pad(time.getMilliseconds(), 3).slice(0, digits) : '';
  return (
    [time.getHours(), time.getMinutes(), time.getSeconds()].map((n) => pad(n)).join(':') + fraction
  );
}

/** @param {number} wallMs */
export function formatDate(wallMs) {
  const time = new Date(wallMs);
  return [time.getFullYear(), pad(time.getMonth() + 1), pad(time.getDate())].join('-');
}

/** @param {number} wallMs */
export function formatZone(wallMs) {
  const minutes = -new Date(wallMs).getTimezoneOffset();
  const size = Math.abs(minutes);
  if (minutes === 0) return 'UTC';
  return `UTC${minutes < 0 ? '−' : '+'}${pad(Math.floor(size / 60))}:${pad(size % 60)}`;
}

/**
 * With the dates that are not today's.
 * @param {Span} span
 */
export function formatSpan(
  [begin, end],
  digits = end - begin < 1e3 ? 3 : end - begin < 60e3 ? 1 : 0,
) {
  /** @type {(time: number, known: number) => string} */
  const dated = (time, known) =>
    (formatDate(time) === formatDate(known) ? '' : formatDate(time) + ' ') +
    formatClock(time, digits);
  return `${dated(begin, Date.now())} – ${dated(end, begin)}`;
}

/**
 * Date.parse alone would drop what is finer than a millisecond.
 * @param {string} rfc3339
 */
export function parseTime(rfc3339) {
  return Date.parse(rfc3339.slice(0, 19) + 'Z') + 1000 * Number('0' + rfc3339.slice(19, -1));
}

/** @type {(message: {start: string, end: string}) => Span} */
export const spanOf = ({start, end}) => [parseTime(start), parseTime(end)];

/** @param {{cause: string, cpu?: number, count: number}} hole */
export function describeHole({cause, cpu, count}) {
  /** @type {Record<string, string>} */
  const phrases = {
    lost_samples: `${formatCount(count)} samples lost`,
    lost_tracking: 'process tracking lost, so names may be missing',
    throttled: 'sampling throttled by the kernel',
    cpu_offline: 'offline',
    lower_frequency: `frequency lowered to ${count} Hz`,
    shorter_stacks: `stacks cut to ${formatCount(count)} bytes`,
    clock_step: `the clock stepped by ${formatSigned(count / 1e9)} s`,
    suspended: `suspended for ${formatDuration(count / 1e6)}`,
    not_recording: 'not recording',
    evicted: 'no longer held',
    damaged: 'damaged on disk',
    user_share: `samples of user ${count} lack callers or names`,
    lost_names: `the names of ${formatCount(count)} binaries are missing`,
    not_kept: 'not kept',
    no_waits: 'waits were not recorded',
    fewer_passes: `waits sampled only ${count === 1 ? 'once' : count + ' times'} a second`,
  };
  return (cpu === undefined ? '' : `CPU ${cpu}: `) + (phrases[cause] ?? cause);
}

/**
 * A short stand-in for a name, for the page's address.
 * @param {string} text
 */
export function hashOf(text) {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash >>> 0;
}
