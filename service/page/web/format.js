// Figures in words, as the terminal report gives them.

export const UNKNOWN = "–";

// Times before this are counted from the start of a recording, not from 1970.
const FIRST_UNIX_TIME = 1e9;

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

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 90) return `${Math.round(Math.max(seconds, 0))} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} d`;
}

/**
 * A time in the reader's zone.
 * @param {number} time
 * @param {"second" | "minute" | "day" | "full"} [detail]
 */
export function clock(time, detail = "second") {
  if (time < FIRST_UNIX_TIME) return `${Number(time.toFixed(1))} s`;
  /** @type {Record<string, Intl.DateTimeFormatOptions>} */
  const styles = {
    second: { timeStyle: "medium" },
    minute: { timeStyle: "short" },
    day: { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" },
    full: { dateStyle: "medium", timeStyle: "long" },
  };
  return new Date(time * 1000).toLocaleString("en-GB", styles[detail]);
}

/**
 * As printable() in core/util/text.hpp, for the WAN's responses, whose names are unescaped.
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
 * Names in a fabric differ at their ends, so the middle is cut.
 * @param {string} text
 * @param {number} most
 */
export function shortened(text, most) {
  const letters = [...text];
  if (letters.length <= most) return text;
  const head = Math.floor((most - 1) / 2);
  return `${letters.slice(0, head).join("")}…${letters.slice(head + 1 - most).join("")}`;
}
