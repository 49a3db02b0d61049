// Helpers for both kinds of page. Data only ever becomes text nodes, so it cannot inject markup.

export const $ = (id) => document.getElementById(id);
export const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function quoted(text) {
  const characters = [...text.trim()];
  return `“${characters.slice(0, 60).join("")}${characters.length > 60 ? "…" : ""}”`;
}

// The second click of a double click is ignored, since another button may have moved under it.
export function button(text, action) {
  function onclick(event) {
    if (event.detail <= 1) action();
  }
  return element("button", { type: "button", onclick }, text);
}

export function onSubmit(id, action) {
  $(id).onsubmit = (event) => {
    event.preventDefault();
    action();
  };
}

// Sends a request, which is a POST if it has a body, and returns the reply's JSON.
// An error that it throws has `isRefusal` set if the server has said that it changed nothing.
export async function ask(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (localStorage.token) headers.Authorization = `Bearer ${localStorage.token}`;
  const request = { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) };
  const response = await fetch(path, request).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  if (response.ok) return response.json();
  const { status } = response;
  let { detail } = await response.json().catch(() => ({}));
  if (status === 413) detail = "That is too large to send.";
  if (status === 401) {
    const wrong = headers.Authorization ? "That token is wrong. " : "";
    detail = `${wrong}Open the address that the server printed when it started, or enter its token.`;
    $("unlock").hidden = false;
    $("token").focus();
  }
  const error = new Error(detail ?? `The server failed, with status ${status}.`);
  throw Object.assign(error, { isRefusal: status < 500 || status === 503 });
}

let latestWork = 0;

// Shows a text on the status line.
export function say(text, className = "") {
  Object.assign($("doing"), { textContent: text, className });
}

// Shows `busy` on the status line while `work` runs. It then shows the error that `work` throws, or
// the text that it returns, unless later work has begun since.
export async function doing(busy, work) {
  const thisWork = ++latestWork;
  for (const line of $("saves").querySelectorAll(".saved")) line.remove();
  say(busy);
  try {
    const done = await work();
    if (thisWork === latestWork) say(done ?? "");
  } catch (error) {
    say(error.message, "failed");
  }
}

let queue = Promise.resolve();
let lastChange; // The last change in the queue, until it has been sent.

// Sends a change after all earlier ones, on a line of its own. A failure's line stays until it is
// dismissed or tried again. `what` names the change, `verdict` words the server's answer, and
// `update` brings the page up to date. The promise says whether the change was saved.
export function save({ path, body, what, verdict, update }) {
  const key = JSON.stringify([path, body]);
  if (lastChange?.key === key) return lastChange.sent; // The same change is not queued twice.
  for (const old of [...$("saves").children]) {
    if (old.className === "saved" || (old.className === "failed" && old.key === key)) old.remove();
  }
  const line = element("p", { key }, `Saving ${what}…`);
  $("saves").append(line);
  say("");
  function end(className, text) {
    Object.assign(line, { className, textContent: text });
    if (className === "failed") line.append(button("Dismiss", () => line.remove()));
  }

  async function send() {
    let done;
    try {
      done = verdict(await ask(path, body));
    } catch (error) {
      end("failed", `${error.isRefusal ? "Not saved" : "Perhaps not saved"}: ${what}. ${error.message}`);
      return false;
    }
    line.textContent = done;
    await update().then(
      () => end("saved", done),
      (error) => end("failed", `${done} That is saved, but the page is out of date. ${error.message}`),
    );
    return true;
  }

  const change = { key };
  change.sent = queue.then(send).finally(() => {
    if (lastChange === change) lastChange = null;
  });
  lastChange = change;
  queue = change.sent;
  return change.sent;
}
