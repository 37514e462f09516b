// Asks how the site stands, once a second while the page is in view, and draws the answer.

import { fetchJson } from "../static/api.js";
import { $, element } from "../static/dom.js";
import { cameraView, standingText } from "./camera.js";
import { keyedList, write } from "./parts.js";

const POLL_MS = 1000;
const PATIENCE_MS = 10000;

const showCameras = keyedList($("cameras"), (camera) => camera.name, cameraView);
const showIndex = keyedList($("index"), (camera) => camera.name, indexView);
const showProblems = keyedList($("problems"), String, (text) => ({ root: element("p", {}, text) }));

function indexView({ name }) {
  const states = element("span");
  const root = element("button", {}, element("small", { className: "status" }, name), states);
  root.onclick = () => [...$("cameras").children].find((card) => card.ariaLabel === name).scrollIntoView();
  return {
    root,
    update({ status, regions }) {
      root.dataset.status = status;
      write(states, status === "online" ? regions.map(standingText).join(" · ") : status);
    },
  };
}

function showTrouble(text) {
  showProblems([`${text} What is shown here may be old.`]);
  document.body.classList.add("cut-off");
}

async function refresh() {
  // A phone that has left the network gets no error, only silence.
  const silence = setInterval(() => $("token-box").hidden && showTrouble("The server is not answering."), PATIENCE_MS);
  try {
    const { cameras, problems } = await fetchJson("cameras");
    $("index").hidden = cameras.length < 2;
    showIndex(cameras);
    showCameras(cameras);
    showProblems(problems);
    document.body.classList.remove("cut-off");
  } catch (error) {
    showTrouble(error.message);
  }
  clearInterval(silence);
}

// One question at a time, so that an older answer never lands on a newer one.
let isDue = false;
let wake = () => {};
function hurry() {
  isDue = true;
  wake();
}
addEventListener("changed", hurry);
document.addEventListener("visibilitychange", hurry);

for (;;) {
  isDue = false;
  if (!document.hidden) await refresh();
  if (!isDue) await new Promise((done) => setTimeout((wake = done), POLL_MS));
}
