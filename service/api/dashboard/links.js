// The dashboard's own addresses. They are all in the fragment, which never reaches the server.

import { queryString } from "./api.js";

export const linkTo = (page, parameters = {}) => `#/${page}${queryString(parameters)}`;

export const tableLink = ({ catalog, namespace, table }) =>
  linkTo("table", { catalog, namespace: namespace.join("\x1f"), table });

let shownHash;

function currentLink() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)(.*)$/);
  return { page, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

/** The page and the parameters in the address, which from now on is that of the page on show. */
export function followLink() {
  shownHash = location.hash;
  return currentLink();
}

/** Keeps the page's filters in the address, without a new entry in the history. */
export function remember(parameters) {
  // The address changes before "hashchange" replaces the page, so it may be the next page's already.
  if (location.hash !== shownHash) return;
  history.replaceState(null, "", linkTo(currentLink().page, parameters));
  shownHash = location.hash;
}
