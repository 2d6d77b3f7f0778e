// Figures in words, as the terminal report gives them.

export const UNKNOWN = "–";

// Earlier times are counted from the start of a recording, not from 1970.
export const isDated = (/** @type {number} */ time) => time >= 1e9;

/** @param {number} value */
function twoDigits(value) {
  if (value <= 0) return "0";
  return value.toFixed(Math.min(8, Math.max(0, 1 - Math.floor(Math.log10(value * 1.005)))));
}

/** @param {number | null} us */
export function microseconds(us) {
  if (us === null) return UNKNOWN;
  const size = Math.abs(us);
  if (size < 0.05) return "0 µs";
  const sign = us < 0 ? "−" : "";
  if (size >= 999500) return `${sign}${twoDigits(size / 1e6)} s`;
  if (size >= 999.5) return `${sign}${twoDigits(size / 1e3)} ms`;
  return `${sign}${size < 1 ? size.toFixed(1) : twoDigits(size)} µs`;
}

/** @param {number | null} us */
export const addedDelay = (us) => (us !== null && us >= 0.05 ? "+" : "") + microseconds(us);

/** @param {number | null} fraction */
export const percent = (fraction) =>
  fraction === null ? UNKNOWN : `${twoDigits(fraction * 100)}%`;

/**
 * Rounded down, so that it never claims certainty.
 * @param {number} probability
 */
export const confidence = (probability) =>
  `${(Math.min(Math.floor(probability * 1000), 999) / 10).toFixed(1)}%`;

/** @param {number} value */
export const count = (value) => Math.round(value).toLocaleString("en-US");

/** @type {(value: number, one: string, many?: string) => string} */
export const countOf = (value, one, many = `${one}s`) =>
  `${count(value)} ${value === 1 ? one : many}`;

/** @param {number | null} bytes */
export function byteSize(bytes) {
  if (bytes === null) return UNKNOWN;
  return bytes < 1e6 ? `${twoDigits(bytes / 1e3)} kB` : `${twoDigits(bytes / 1e6)} MB`;
}

/** @type {(value: number, unit: string) => string} */
export function scaled(value, unit) {
  const rounded = Number(value.toPrecision(3));
  const power = Math.min(5, Math.max(0, Math.floor(Math.log10(Math.abs(rounded) || 1) / 3)));
  return `${Number((rounded / 1000 ** power).toPrecision(3))} ${" kMGTP".charAt(power).trim()}${unit}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 90) return `${Math.round(Math.max(seconds, 0))} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} d`;
}

/** The reader's, such as "UTC" or "GMT+1". */
export const zoneName = (time = Date.now() / 1000) =>
  new Intl.DateTimeFormat("en-GB", { timeZoneName: "short" }).formatToParts(time * 1000).at(-1)
    ?.value ?? "";

/**
 * A time as a date-and-time field holds it.
 * @param {number} time
 */
export function fieldValue(time) {
  const date = new Date(time * 1000);
  return new Date(+date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
}

/**
 * A time in the reader's zone, for an axis whose caption names that.
 * @param {number} time
 * @param {"second" | "minute" | "day" | "full"} [detail]
 */
export function bareClock(time, detail = "second") {
  if (!isDated(time)) return `${Number(time.toFixed(1))} s`;
  /** @type {Record<string, Intl.DateTimeFormatOptions>} */
  const styles = {
    second: { timeStyle: "medium" },
    minute: { timeStyle: "short" },
    day: { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" },
    full: { dateStyle: "medium", timeStyle: "medium" },
  };
  return new Date(time * 1000).toLocaleString("en-GB", styles[detail]);
}

/** @type {typeof bareClock} */
export const clock = (time, detail) =>
  bareClock(time, detail) + (isDated(time) ? ` ${zoneName(time)}` : "");

/**
 * As printable() in core/util/text.hpp, for the responses whose names are unescaped.
 * @param {string} text
 */
export const printable = (text) =>
  text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (letter) =>
    encodeURIComponent(letter).toLowerCase().replaceAll("%", "\\x"),
  );

/** @param {string} word  Such as "silent_drop". */
export const titled = (word) => word.charAt(0).toUpperCase() + word.slice(1).replaceAll("_", " ");

/**
 * What a suspect does, in two or three words.
 * @param {Harm} harm
 */
export function harmOf(harm) {
  if (harm.loss_rate !== null) return `${percent(harm.loss_rate)} loss`;
  if (harm.rate_gbps !== null) return `${Number(harm.rate_gbps.toPrecision(2))} Gb/s`;
  return harm.added_delay_us === null ? harm.symptom : addedDelay(harm.added_delay_us);
}

/**
 * @param {string} text
 * @param {number} most
 */
function shortened(text, most) {
  const letters = [...text];
  if (letters.length <= most) return text;
  const head = Math.floor((most - 1) / 2);
  return `${letters.slice(0, head).join("")}…${letters.slice(head + 1 - most).join("")}`;
}

/**
 * Gives a function that shortens these names. It cuts what the long ones share at either end.
 * @param {string[]} names
 * @param {number} most
 * @returns {(name: string) => string}
 */
export function shortener(names, most) {
  const long = [...new Set(names)].map((name) => [...name]).filter((it) => it.length > most);
  const [first = []] = long;
  /** @param {(i: number) => number} place */
  const shared = (place) =>
    first.findIndex((_, i) => long.some((it) => it.at(place(i)) !== first.at(place(i))));
  const [head, tail] = [shared((i) => i), shared((i) => -1 - i)];
  return (name) => {
    const letters = [...name];
    if (letters.length <= most || head < 0 || tail < 0) return shortened(name, most);
    // What differs keeps a little of what follows it, and as much before it as there is room for.
    const end = Math.min(letters.length, Math.max(letters.length - tail + 1, most - 1));
    const begin = Math.max(0, Math.min(head, end - most + 2));
    const kept = shortened(letters.slice(begin, end).join(""), most - 1);
    return (begin > 0 ? "…" : "") + kept + (end < letters.length ? "…" : "");
  };
}
