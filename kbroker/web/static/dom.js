// Every element is built here, and a string only ever becomes a text node: nothing is parsed as markup.

const NEWS_MS = 30_000;

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}

// Changes only what differs, so that a refresh keeps the focus, the selection and the scroll position.
// An element that stays takes over the attributes and `onclick` of its successor.
export function update(parent, ...children) {
  const focused = document.activeElement;
  merge(parent, h("div", {}, children));
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true }); // it has moved
}

function merge(parent, model) {
  const old = byIdentity(parent);
  const wanted = byIdentity(model);
  for (const [identity, node] of old) if (!wanted.has(identity)) node.remove();
  let following = parent.firstChild;
  for (const [identity, node] of wanted) {
    const kept = old.get(identity);
    if (kept) imitate(kept, node);
    if (kept === following) following = following.nextSibling;
    else parent.insertBefore(kept ?? node, following);
  }
}

// A node is known by its kind and its `data-key`, and among others like it by its place.
function byIdentity(parent) {
  const counts = new Map();
  return new Map([...parent.childNodes].map((node) => {
    const kind = `${node.nodeName} ${node.dataset?.key ?? ""}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return [`${counts.get(kind)} ${kind}`, node];
  }));
}

function imitate(node, model) {
  if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
  if (!(node instanceof Element)) return;
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  node.onclick = model.onclick;
  merge(node, model);
}

// A column is [title, cell of a row, class]. A narrow window has no room for the heading, so each cell has the title too.
// `keyOf` tells the rows apart when others come and go.
export function table(name, columns, rows, keyOf = () => null) {
  const head = h("tr", {}, columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)));
  const cells = (row) => columns.map(([title, cell, kind]) => h("td", { class: kind, "data-title": title }, cell(row)));
  const body = rows.map((row) => h("tr", { "data-key": keyOf(row) }, cells(row)));
  return h("div", { class: "card", "data-key": name }, h("table", { "aria-label": name }, h("thead", {}, head), h("tbody", {}, body)));
}

export function empty(title, advice, command) {
  return h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, advice), command && h("pre", {}, command));
}

export const title = (text, ...actions) => h("div", { class: "title" }, h("h1", {}, text), actions);
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
export const muted = (...text) => h("span", { class: "muted" }, text);
export const fact = (value, label) => h("span", {}, h("b", {}, value), " ", label);
export const field = (label, control) => h("label", {}, h("span", {}, label), control);
export const button = (label, onclick, tone) => h("button", { type: "button", class: tone, onclick }, label);

// The outcome of an action. Good news goes away by itself, before its link can grow old.
export function tell(content, { isBad = false } = {}) {
  const dismiss = () => news.remove();
  const news = h("p", { class: `notice ${isBad ? "bad" : "good"}` }, h("span", {}, content), button("Dismiss", dismiss, "link"));
  document.querySelector("#news").replaceChildren(news);
  if (!isBad) setTimeout(dismiss, NEWS_MS);
}

// Stays open, with the cause, if `submit` throws. Cancel comes first, so that it has the focus when there is no field.
export function ask(question, content, { action, tone = "primary", submit }) {
  const failure = h("p", { class: "notice bad", role: "alert", hidden: true });
  const confirm = h("button", { class: tone }, action);
  const cancel = button("Cancel", () => dialog.close());
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      Object.assign(failure, { textContent: error.message, hidden: false });
      confirm.disabled = false;
      if (!dialog.open) tell(error.message, { isBad: true });
    }
  }
  const form = h("form", { onsubmit }, h("h2", {}, question), content, failure, h("footer", {}, cancel, confirm));
  const dialog = h("dialog", { "aria-label": question, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

// Lines of `name=value`, as [name, value].
export function pairs(text) {
  return text.split(/\r?\n/).filter((line) => line.trim()).map((line) => {
    const equals = line.indexOf("=");
    if (equals < 0) throw new Error(`Write each line as name=value; "${line}" has no "=".`);
    return [line.slice(0, equals).trim(), line.slice(equals + 1).trim()];
  });
}
