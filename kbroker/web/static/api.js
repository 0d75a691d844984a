// Calls to the broker, and the addresses of views.

const REFRESH_MS = 1000;

export async function call(path, { method = "GET", query = {}, body, signal } = {}) {
  let response;
  try {
    response = await fetch(`api/${withQuery(path, query)}`, { method, signal, body: JSON.stringify(body) });
  } catch {
    throw new Error("The broker does not answer. This page carries on when it is back.");
  }
  const result = await response.json();
  if (!response.ok) throw new Error(result.error);
  return result;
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
export const groupUrl = (id) => withQuery("#/groups", { id });
