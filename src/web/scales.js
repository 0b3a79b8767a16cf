// Axes: where values land, and which of them get a label.

const MINUTE = 60_000;
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * MINUTE);

export const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);

/** Round values from 0 to `high` or just above, in `wanted` steps at most. */
export function roundTicks(high, wanted) {
  const rough = (high > 0 ? high : 1) / wanted;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  return Array.from({ length: Math.ceil((rough * wanted) / step - 1e-9) + 1 }, (_, at) => at * step);
}

/** Round times on the local clock, `wanted` at most. */
export function timeTicks(low, high, wanted) {
  const step = TIME_STEPS.find((step) => (high - low) / step <= wanted) ?? (high - low) / wanted;
  const shift = new Date(high).getTimezoneOffset() * MINUTE;
  const ticks = [];
  for (let at = Math.ceil((low - shift) / step) * step + shift; at <= high; at += step) ticks.push(at);
  return ticks;
}
