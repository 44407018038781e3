// Calls the API. Addresses are relative, so that a proxy can put Sinter under any path.

const TOKEN = "sinter-token";

/** The token lasts as long as the tab. It is no cookie, so no other site can have it sent. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** "?a=1", without the parameters that are empty. */
export function queryString(parameters) {
  const text = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)));
  return text && `?${text}`;
}

/** A browser resolves "." and ".." in a path however they are escaped, and would call another route. */
export function segment(name) {
  if (name === "." || name === "..") throw new Error(`a browser cannot ask for the name "${name}"`);
  return encodeURIComponent(name);
}

export const catalogPath = (catalog) => `/catalogs/${segment(catalog)}`;

export const tablePath = ({ catalog, namespace, table }) =>
  `${catalogPath(catalog)}/namespaces/${segment(namespace.join("\x1f"))}/tables/${segment(table)}`;

/** The response, if it is a success. A request with a body is a POST. */
export async function request(path, { body, accept = "application/json", signal } = {}) {
  const headers = { Accept: accept };

  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  if (body) headers["Content-Type"] = "application/json";
  const options = { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal, cache: "no-store" };
  const response = await fetch(`api/v1${path}`, options).catch((error) => {
    throw signal?.aborted ? error : new ApiError(0, "Sinter does not answer");
  });

  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  throw new ApiError(response.status, refusal?.error?.message ?? `the answer was HTTP ${response.status}`);
}

export const get = async (path, parameters = {}) => (await request(path + queryString(parameters))).json();

export const post = async (path, body = {}) => (await request(path, { body })).json();

/** Returns a function that loads and then renders, unless a later call has rendered first. */
export function loader(load, render) {
  let begun = 0;
  let rendered = 0;

  return async () => {
    const call = ++begun;
    const data = await load();

    if (call < rendered) return;
    rendered = call;
    render(data);
  };
}
