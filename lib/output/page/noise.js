// Tells a change in a rate of samples from chance, as lib/query/noise.cc does.

/** @typedef {{samples: number, exposure: number}} Observed */

/** @type {(seen: number, expected: number) => number} */
const surprise = (seen, expected) => (seen > 0 ? seen * Math.log(seen / expected) : 0);

/**
 * The G statistic, with a continuity correction.
 * @param {Observed} first
 * @param {Observed} second
 */
export function evidence(first, second) {
  const samples = first.samples + second.samples;
  const expected = (samples * second.exposure) / (first.exposure + second.exposure);
  const excess = second.samples - expected;
  if (Math.abs(excess) <= 0.5) return 0;
  const corrected = second.samples - Math.sign(excess) / 2;
  return 2 * (surprise(corrected, expected) + surprise(samples - corrected, samples - expected));
}

/**
 * Laplace's continued fraction, which converges quickly from about 1.5 on.
 * @param {number} x
 */
function erfc(x) {
  let fraction = x;
  for (let k = 60; k > 0; k--) fraction = x + k / 2 / fraction;
  return Math.exp(-x * x) / Math.sqrt(Math.PI) / fraction;
}

/**
 * The evidence that chance exceeds in any of so many tests with that probability.
 * @param {number} falseAlarmRate
 * @param {number} tests
 */
export function evidenceThreshold(falseAlarmRate, tests) {
  let [low, high] = [0, 1000];
  while (high - low > 0.01) {
    const middle = (low + high) / 2;
    if (erfc(Math.sqrt(middle / 2)) > falseAlarmRate / Math.max(tests, 1)) low = middle;
    else high = middle;
  }
  return high;
}

/**
 * How many times more the batches vary than a Poisson process would; at least 1.
 * @param {Observed[]} batches
 */
export function burstiness(batches) {
  const rate =
    batches.reduce((sum, {samples}) => sum + samples, 0) /
    batches.reduce((sum, {exposure}) => sum + exposure, 0);
  if (!(rate > 0) || batches.length < 2) return 1;
  const jumps = batches.slice(1).map((batch, i) => {
    const previous = batches[i];
    const jump = batch.samples / batch.exposure - previous.samples / previous.exposure;
    return jump ** 2 / (rate / batch.exposure + rate / previous.exposure);
  });
  return Math.max(jumps.reduce((sum, jump) => sum + jump) / jumps.length, 1);
}
