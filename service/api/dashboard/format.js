// Figures as people read them.

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const TIME_UNITS = [
  [86_400_000, "d"],
  [3_600_000, "h"],
  [60_000, "min"],
  [1000, "s"],
];

const JUST_NOW_MS = 5000;

const exact = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const count = (value) => exact.format(value);

export const shortCount = (value) => compact.format(value);

export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export function size(bytes) {
  let value = bytes;
  let unit = 0;

  // From 1023.5 on, the value would be rounded to 1024.
  for (; value >= 1023.5; unit++) value /= 1024;
  return `${Number(value.toFixed(value < 100 ? 1 : 0))} ${SIZE_UNITS[unit]}`;
}

export function duration(ms) {
  const [unitMs, unit] = TIME_UNITS.find(([minMs]) => ms >= minMs) ?? [1, "ms"];
  return `${Math.round(ms / unitMs)} ${unit}`;
}

export function relative(time) {
  const ms = Date.parse(time) - Date.now();

  if (Math.abs(ms) < JUST_NOW_MS) return "just now";
  return ms < 0 ? `${duration(-ms)} ago` : `in ${duration(ms)}`;
}

export const dotted = ({ namespace, table }) => [...namespace, table].join(".");
