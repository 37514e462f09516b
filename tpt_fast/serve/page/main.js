// Takes a picture or the webcam's frames, and asks the server one question at a time.

import { $, showResult } from "./result.js";

const TYPING_PAUSE_MS = 600;
const FRAME_PAUSE_MS = 150;
const stream = `page-${Math.random().toString(36).slice(2)}`;

let picture = null; // { blob, bitmap }; the bitmap is null for a format that only the server reads
let camera = null;
let asking = false;
let outdated = false;
let typing;

function showError(message) {
  $("error").textContent = message;
  $("error").hidden = !message;
}

async function call(path, options) {
  const headers = $("token").value ? { Authorization: `Bearer ${$("token").value.trim()}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.status === 401) {
    $("token-box").hidden = false;
    throw new Error("This server needs its token.");
  }
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

async function loadSettings() {
  try {
    const settings = await call("settings");
    $("labels").value ||= settings.labels.join("\n");
    $("method").replaceChildren(...[...new Set([settings.method, ...settings.methods])].map((name) => new Option(name)));
    showError("");
    await ask();
  } catch (error) {
    showError(error.message);
  }
}

async function ask() {
  outdated = true;
  if (asking || !picture) return;
  asking = true;
  while (outdated) {
    outdated = false;
    await askOnce(picture);
  }
  asking = false;
}

async function askOnce({ blob, bitmap }) {
  const form = new FormData();
  const fields = { labels: $("labels").value || "\n", method: $("method").value, stream, top: 8, explain: true };
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  form.append("image", blob);
  const start = performance.now();
  if (!camera) $("status").textContent = "Working …";
  $("result").classList.toggle("stale", !camera);
  try {
    const row = await call("classify", { method: "POST", body: form });
    showResult(row, bitmap);
    showError("");
    const time = `${Math.round(performance.now() - start)} ms`;
    $("status").textContent = [row.tuned ? "Prompt tuned" : "Prompt not tuned", time, row.backend].join(" · ");
    $("result").classList.remove("stale");
  } catch (error) {
    showError(error.message);
    $("status").textContent = "";
    $("result").hidden = true;
  }
}

async function useFile(blob) {
  if (!blob) return;
  stopCamera();
  const bitmap = await createImageBitmap(blob).catch(() => null);
  picture = { blob, bitmap };
  if (bitmap) draw(bitmap, bitmap.width, bitmap.height);
  $("picture").hidden = !bitmap;
  $("invitation").hidden = Boolean(bitmap);
  await ask();
}

function draw(source, width, height) {
  Object.assign($("picture"), { width, height }).getContext("2d").drawImage(source, 0, 0);
}

async function startCamera() {
  const video = $("camera");
  try {
    if (!navigator.mediaDevices) throw new Error("browsers allow it only on localhost or over HTTPS");
    video.srcObject = camera = await navigator.mediaDevices.getUserMedia({ video: true });
    await video.play();
  } catch (error) {
    stopCamera();
    return showError(`The webcam cannot be used: ${error.message}`);
  }
  $("webcam").textContent = "Stop the webcam";
  $("picture").hidden = $("invitation").hidden = true;
  video.hidden = false;
  for (const own = camera; camera === own; ) {
    draw(video, video.videoWidth, video.videoHeight);
    const blob = await new Promise((done) => $("picture").toBlob(done, "image/jpeg", 0.92));
    const bitmap = await createImageBitmap(blob);
    if (camera !== own) break;
    picture = { blob, bitmap };
    await ask();
    await new Promise((done) => setTimeout(done, FRAME_PAUSE_MS));
  }
}

function stopCamera() {
  camera?.getTracks().forEach((track) => track.stop());
  camera = null;
  $("webcam").textContent = "Use the webcam";
  $("camera").hidden = true;
  $("picture").hidden = !picture?.bitmap;
}

$("choose").onclick = () => $("file").click();
$("file").onchange = () => useFile($("file").files[0]);
$("webcam").onclick = () => (camera ? stopCamera() : startCamera());
$("method").onchange = ask;
$("token").onchange = loadSettings;
$("labels").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(ask, TYPING_PAUSE_MS);
};
document.onpaste = (event) => useFile(event.clipboardData.files[0]);
document.ondragleave = () => $("stage").classList.remove("over");
document.ondragover = (event) => {
  event.preventDefault();
  $("stage").classList.add("over");
};
document.ondrop = (event) => {
  event.preventDefault();
  $("stage").classList.remove("over");
  useFile(event.dataTransfer.files[0]);
};
loadSettings();
