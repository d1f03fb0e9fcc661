export const MINUTE = 60e3;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
export const DATE = { day: "numeric", month: "short" };

export const amount = (value) => value.toFixed(value < 100 ? 1 : 0);
export const moment = (time) => new Date(time).toLocaleString([], { year: "numeric", ...DATE, ...CLOCK });
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);

// Rounded down, in a unit of which it holds two or more, or exactly one.
export function lengthWords(length) {
  const units = [[DAY, "day"], [HOUR, "hour"], [MINUTE, "minute"]];
  const [unit, name] = units.find(([size]) => length >= 2 * size || length === size) ?? [1000, "second"];
  return counted(Math.floor(length / unit), name);
}
