// What is selected lives in the address's fragment, so every view can be shared and gone back to.

export const SCOPE = ["first", "last", "host"];
export const LINK = ["from", "to", "cable"];
export const HEAT = ["src_first", "src_last", "dst_first", "dst_last"];

const selection = () => new URLSearchParams(location.hash.slice(1));

/** @param {string} name */
export const selected = (name) => selection().get(name) ?? undefined;

/**
 * @param {string[]} names
 * @returns {Query}
 */
export const selectedQuery = (names) =>
  Object.fromEntries(names.map((name) => [name, selected(name)]));

/**
 * The address of the present view with some changes.
 * @param {Query} changes
 * @param {string[]} [cleared]
 */
export function hrefTo(changes, cleared = []) {
  const next = selection();
  for (const name of cleared) next.delete(name);
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) next.delete(name);
    else next.set(name, value);
  }
  // An empty fragment would scroll to the top, so a word stands in for it.
  next.delete("all");
  return `#${next.toString() || "all"}`;
}

/** @param {Query} scope */
export const scopeHref = (scope) => hrefTo(scope, [...SCOPE, ...LINK]);

/** @param {LinkQuery} link */
export const linkHref = (link) => hrefTo(link, [...LINK, "finding"]);

/**
 * Selects a finding, and shows its link at its own time.
 * @param {string} id
 * @param {LinkQuery | undefined} link
 */
export const findingHref = (id, link) =>
  hrefTo({ finding: id, ...link }, [...LINK, "until", "seconds"]);
