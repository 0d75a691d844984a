// Calls to the broker, and the addresses of views.

const REFRESH_MS = 1000;
const LABELS = { offset: "The offset", time_ms: "The time", partition: "The partition", partitions: "The number of partitions", replication_factor: "The replication factor", version: "The version", against: "The version" };

export const silence = () => Object.assign(new Error("The broker does not answer."), { isSilence: true });

// An error has the `status` of a refusal, or `isSilence` if the broker did not answer.
export const call = async (path, options) => JSON.parse(await (await send(path, options)).body.text());

// Every tab shares the token, so a wrong one is never kept. Not a cookie, which would also go to this host's other ports.
export async function logIn(token) {
  await call("broker", { token });
  localStorage.setItem("token", token);
}

// A plain link could not carry the token.
export async function download(path) {
  const { headers, body } = await send(path);
  const link = document.createElement("a");
  link.download = headers.get("Content-Disposition").match(/filename="(.*)"/)[1];
  link.href = URL.createObjectURL(body);
  link.click();
  URL.revokeObjectURL(link.href);
}

async function send(path, { method = "GET", query = {}, body, signal, token = localStorage.getItem("token") } = {}) {
  const headers = token ? { Authorization: `Bearer ${token.replace(/[^!-~]/g, "?")}` } : {};
  let response, answer;
  try {
    response = await fetch(`api/${withQuery(path, query)}`, { method, headers, signal, body: JSON.stringify(body) });
    answer = await response.blob();
  } catch {
    throw silence();
  }
  if (response.ok) return { headers: response.headers, body: answer };
  if (!answer.type.startsWith("application/json")) throw silence(); // a proxy has answered in its place
  throw Object.assign(new Error(inScreenWords(JSON.parse(await answer.text()).error)), { status: response.status });
}

// The API speaks of its parameters, their types and batches, which the user has never seen.
function inScreenWords(cause) {
  if (cause.startsWith("Give either offset or time_ms")) return "Fill in From offset or From time, but not both.";
  const [, fault, name] = cause.match(/^The \w+ is not valid: (.*) - at `\$\.(\w+)`/) ?? [];
  if (!LABELS[name]) return cause.replace(/^1 of the batch's .*? The first: /, "").replace(/^The batch /, "The message ");
  if (name === "time_ms") return "The time must be a date in 1970 or later.";
  const [, sign, bound] = fault.match(/([<>])= (\d+)/) ?? [];
  return `${LABELS[name]} must be ${bound ? `at ${sign === ">" ? "least" : "most"} ${bound}` : "a whole number"}.`;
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

// Draws the view again even if it is the one that is shown.
export function go(url) {
  if (location.hash === url) dispatchEvent(new Event("hashchange"));
  else location.hash = url;
}

export const topicPath = (name) => `topics/${encodeURIComponent(name)}`;
export const recordPath = (name, { partition, offset }) => `${topicPath(name)}/records/${partition}/${offset}`;
export const topicUrl = (name, query = {}) => withQuery(`#/${topicPath(name)}`, query);
export const schemaUrl = (subject, query = {}) => withQuery("#/schemas", { subject, ...query });
export const groupUrl = (id) => withQuery("#/groups", { id });
