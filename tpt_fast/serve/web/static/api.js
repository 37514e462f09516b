// Calls the server. It asks for the token when one is needed, and fails in plain words.

import { element } from "./dom.js";

const message = element("label", { id: "token-message", htmlFor: "token", ariaLive: "assertive" });
const field = element("input", { id: "token", type: "password", autocomplete: "off", required: true });
const submit = element("button", { className: "primary" }, "Enter");
const box = element("form", { id: "token-box", className: "card", hidden: true }, message, field, submit);
document.body.prepend(box);

let token = "";
box.onsubmit = (event) => {
  event.preventDefault();
  token = field.value.trim().replace(/[^!-~]/g, " "); // no token has such characters, and a header cannot carry them
  message.textContent = "Checking …";
};

export const fetchJson = (path, options) => call(path, options, "application/json", (response) => response.json());
export const fetchJpeg = (path, options) => call(path, options, "image/jpeg", (response) => response.blob());

async function call(path, options, type, read) {
  const response = await authorised(path, options);
  if (response.ok && response.headers.get("Content-Type") === type) return read(response).catch(unreachable);
  throw failure(await refusal(response), response.status >= 500 || response.status === 408);
}

async function authorised(path, options) {
  for (;;) {
    const offered = token;
    const headers = { ...options?.headers, ...(offered && { Authorization: `Bearer ${offered}` }) };
    const response = await fetch(path, { ...options, headers }).catch(() => null);
    options?.signal?.throwIfAborted();
    if (response?.headers.get("WWW-Authenticate") !== "Bearer") {
      box.hidden = true;
      return response ?? unreachable();
    }
    if (offered === token) await nextToken();
  }
}

function nextToken() {
  message.textContent = token ? "That token is wrong." : "This server needs its token.";
  box.classList.toggle("wrong", Boolean(token));
  const isTypingElsewhere = !box.hidden && !box.contains(document.activeElement);
  box.hidden = false;
  if (!isTypingElsewhere) {
    field.focus();
    field.select();
  }
  return new Promise((entered) => box.addEventListener("submit", entered, { once: true }));
}

// `mayPass` says that the same call is worth making again.
const failure = (words, mayPass) => Object.assign(new Error(words), { mayPass });

function unreachable() {
  throw failure("The server cannot be reached.", true);
}

// Anything but our own {"error": ...} comes from a crash, or from a proxy on the way.
async function refusal(response) {
  const cause = (await response.json().catch(() => null))?.error;
  if (cause && typeof cause === "string") return cause[0].toUpperCase() + cause.slice(1).replace(/\.?$/, ".");
  if (response.status === 413) return "The file is too large to be sent to the server.";
  if (response.status > 501) return "The server is not answering. It may be busy, or starting.";
  if (response.status >= 500) return "The server failed. Its log says why.";
  return "Something other than the server answered. Reload the page.";
}
