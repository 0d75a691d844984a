// Every element is built here, and a string only ever becomes a text node: nothing is parsed as markup.

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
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
// An element that stays keeps its listeners, so refreshed content has none.
export function update(parent, ...children) {
  const wanted = [...h("div", {}, children).childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (node instanceof HTMLElement && old.cloneNode().isEqualNode(node.cloneNode())) update(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
}

// A column is [title, cell of a row, class]. A narrow window has no room for the heading, so each cell has the title too.
export function table(name, columns, rows) {
  const head = h("tr", {}, columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)));
  const body = rows.map((row) => h("tr", {}, columns.map(([title, cell, kind]) => h("td", { class: kind, "data-title": title }, cell(row)))));
  return h("div", { class: "card" }, h("table", { "aria-label": name }, h("thead", {}, head), h("tbody", {}, body)));
}

export function empty(title, advice, command) {
  return h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, advice), command && h("pre", {}, command));
}

export const title = (text, ...actions) => h("div", { class: "title" }, h("h1", {}, text), actions);
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
export const muted = (...text) => h("span", { class: "muted" }, text);
export const fact = (value, label) => h("span", {}, h("b", {}, value), " ", label);
export const field = (label, control) => h("label", {}, h("span", {}, label), control);

// Stays open, with the cause, if `submit` throws. Cancel comes first, so that it has the focus when there is no field.
export function ask(question, content, { action, tone = "primary", submit }) {
  const failure = h("p", { class: "notice bad", role: "alert", hidden: true });
  const confirm = h("button", { class: tone }, action);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      Object.assign(failure, { textContent: error.message, hidden: false });
      confirm.disabled = false;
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
