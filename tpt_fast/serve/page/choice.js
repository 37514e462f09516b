// The page's one state: the current choice, and what is known of it so far.
// A new choice aborts the work for the one before, which from then on can change nothing.

import { fetchJson } from "../static/api.js";
import { draw } from "./view.js";

const FRAME_PAUSE_MS = 150;
const RETRY_PAUSE_MS = 1000;
const stream = `page-${Math.random().toString(36).slice(2)}`;

export const state = {
  // Chosen. The labels and the method start as the server's.
  source: null,
  labels: null,
  method: null,
  // Learnt.
  settings: null,
  picture: null,
  answer: null,
  error: null,
  working: false,
};
let work = new AbortController();

export function choose(change = {}, pause = 0) {
  work.abort();
  work = new AbortController();
  if ("source" in change) {
    state.source?.close();
    Object.assign(state, { picture: null, answer: null });
  }
  draw(Object.assign(state, { error: null, working: true }, change));
  follow(work.signal, pause);
}

async function follow(signal, pause) {
  function learn(facts) {
    signal.throwIfAborted();
    draw(Object.assign(state, facts));
  }

  do {
    await new Promise((done) => setTimeout(done, pause));
    try {
      await ask(signal, learn);
      pause = FRAME_PAUSE_MS;
    } catch (error) {
      if (signal.aborted) return;
      learn({ answer: null, error, working: false });
      pause = RETRY_PAUSE_MS;
    }
  } while (state.source?.live);
}

async function ask(signal, learn) {
  signal.throwIfAborted();
  if (!state.settings) {
    const settings = await fetchJson("settings", { signal });
    learn({ settings, labels: state.labels ?? settings.labels.join("\n"), method: settings.method });
  }
  if (!state.source) return learn({ working: false });
  const picture = await state.source.next(signal);
  learn({ picture });

  const body = new FormData();
  // The server takes an empty field for its own labels.
  const fields = { labels: state.labels || "\n", method: state.method, stream, top: 8, explain: true };
  for (const [name, value] of Object.entries({ ...fields, image: picture.file })) body.append(name, value);
  const start = performance.now();
  const row = await fetchJson("classify", { method: "POST", body, signal });
  learn({ answer: { row, bitmap: picture.bitmap, ms: performance.now() - start }, error: null, working: false });
}
