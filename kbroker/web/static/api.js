// Calls to the broker, and the addresses of views.

const REFRESH_MS = 1000;

// Not a cookie, which the browser would also send to every other port of this host.
export const keepToken = (token) => localStorage.setItem("token", token);

export const call = async (path, options) => (await send(path, options)).json();

// A plain link could not carry the token.
export async function download(path) {
  const response = await send(path);
  const link = document.createElement("a");
  link.download = response.headers.get("Content-Disposition").match(/filename="(.*)"/)[1];
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  URL.revokeObjectURL(link.href);
}

async function send(path, { method = "GET", query = {}, body, signal } = {}) {
  const token = localStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token.replace(/[^!-~]/g, "?")}` } : {};
  let response;
  try {
    response = await fetch(`api/${withQuery(path, query)}`, { method, headers, signal, body: JSON.stringify(body) });
  } catch {
    throw new Error("The broker does not answer. This page carries on when it is back.");
  }
  if (!response.ok) throw Object.assign(new Error((await response.json()).error), { status: response.status });
  return response;
}

export function withQuery(path, query) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  return given.size ? `${path}?${given}` : path;
}

// Runs `work` now, and again after each run while the tab is visible, until the signal ends it.
export async function repeat(signal, work, onFailure) {
  while (!signal.aborted) {
    try {
      await work();
    } catch (error) {
      if (!signal.aborted) onFailure(error);
    }
    do await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    while (document.hidden && !signal.aborted);
  }
}

export const topicPath = (name) => `topics/${encodeURIComponent(name)}`;
export const topicUrl = (name, query = {}) => withQuery(`#/${topicPath(name)}`, query);
export const schemaUrl = (subject, query = {}) => withQuery("#/schemas", { subject, ...query });
export const groupUrl = (id) => withQuery("#/groups", { id });
