// What the WAN's page shows is all in its address, under the names of `wan top`'s flags.

export const OWNERS = "user,workflow";
export const EVERY_KEY = "user,workflow,program,pair,via,server,file";
export const ALL_CIRCUITS = "*";

/** @typedef {Record<string, string | string[] | undefined>} Change */

export function chosen() {
  const address = new URLSearchParams(location.hash.slice(1));
  if (address.has("since")) address.delete("last");
  else if (!address.has("last")) address.set("last", "3600");
  if (!address.has("by")) address.set("by", OWNERS);
  if (!address.has("sort")) address.set("sort", "bytes");
  // Filters that name no link mean what they do to the command.
  if (address.has("where") && !address.has("circuit")) address.set("circuit", ALL_CIRCUITS);
  return address;
}

/** @param {Change} change */
export function addressWith(change) {
  const address = chosen();
  for (const [name, values] of Object.entries(change)) {
    address.delete(name);
    for (const value of [values ?? []].flat()) address.append(name, value);
  }
  return `#${address}`;
}

/**
 * Adds filters, in place of any on the same keys.
 * @param {Record<string, string>} labels
 * @param {Change} [more]
 */
export function narrowedTo(labels, more) {
  const kept = chosen()
    .getAll("where")
    .filter((it) => !(it.replace(/=.*/s, "") in labels));
  return addressWith({
    where: [...kept, ...Object.entries(labels).map((it) => it.join("="))],
    ...more,
  });
}

/** @type {(since: number, until: number) => Change} */
export const between = (since, until) => ({
  since: `${Math.floor(since)}`,
  until: `${Math.ceil(until)}`,
  last: undefined,
});

/** @param {WanLink} link */
export const onLink = (link) => ({ circuit: link.circuit, from: link.from_site });

/**
 * The command that prints the table.
 * @param {WanSeries} series
 */
export function sameCommand({ since, until, link }) {
  const address = chosen();
  const word = (/** @type {string} */ text) =>
    /^[\w=,./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
  const flags = [
    ["by", address.get("by") ?? ""],
    ...address.getAll("where").map((it) => ["where", it]),
    ...Object.entries({ since: `${since}`, until: `${until}`, ...(link && onLink(link)) }),
  ];
  return `graylink wan top ${flags.map(([name, value = ""]) => `--${name}=${word(value)}`).join(" ")}`;
}
