// What the user can change. Each says how it went, and offers the way back.

import { fetchJson } from "../static/api.js";
import { $ } from "../static/dom.js";
import { address, labelText } from "./parts.js";

const TOAST_MS = 8000;
let hiding;

function tell(text, { undo, isBad = false } = {}) {
  $("toast-text").textContent = text;
  $("toast").classList.toggle("bad", isBad);
  $("toast").hidden = false;
  $("toast-undo").hidden = !undo;
  $("toast-undo").onclick = once(undo);
  clearTimeout(hiding);
  hiding = setTimeout(() => ($("toast").hidden = true), isBad ? 2 * TOAST_MS : TOAST_MS);
}

// A click handler for which a double click is one, and which takes no other until its work is done.
export function once(work) {
  let isBusy = false;
  return async (event, ...rest) => {
    if (isBusy || event.detail > 1) return;
    isBusy = true;
    try {
      await work(...rest);
    } finally {
      isBusy = false;
    }
  };
}

// The server's answer, or null once the user has been told why there is none.
async function change(method, path, body) {
  try {
    return await fetchJson(path, { method, body });
  } catch (error) {
    tell(error.message, { isBad: true });
    return null;
  } finally {
    dispatchEvent(new Event("changed"));
  }
}

export async function teach(camera, region, picture, label) {
  if (!picture.blob) return tell("That picture has not loaded.", { isBad: true });
  const choice = label === null ? { none: true } : { label };
  const lesson = await change("POST", address("lessons", { camera, region, ...choice }), picture.blob);
  if (lesson) tell(`Saved: that is “${labelText(label)}”.`, { undo: () => unteach(lesson.id) });
  return lesson;
}

export async function unteach(id) {
  if (await change("DELETE", `lessons/${id}`)) tell("The correction is undone.");
}

export async function drawRegion(camera, region, box, before) {
  const done = await change("PUT", address("regions", { camera, region, box }));
  const undo = () => (before ? drawRegion(camera, region, before, box) : removeRegion(camera, region, box));
  if (done) tell(`Saved the region “${region}”.`, { undo });
  return done;
}

export async function removeRegion(camera, region, box) {
  const done = await change("DELETE", address("regions", { camera, region }));
  if (done) tell(`Removed the region “${region}”.`, { undo: () => drawRegion(camera, region, box) });
}
