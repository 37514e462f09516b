// One camera: its newest frame, how each region stands, and what changed.

import { element } from "../static/dom.js";
import { once, removeRegion, teach } from "./actions.js";
import { drawing, place } from "./drawing.js";
import { Picture, address, build, keyedList, percent, stateText, when, write } from "./parts.js";
import { albumView, choices } from "./teaching.js";

const regionKey = ({ name, box }) => JSON.stringify([name, box]);
const frameAddress = (camera, region) => address("frame", { camera: camera.name, region, at: camera.frame.time });

export function standingText({ confirmed, latest }) {
  if (latest?.error) return "outside the picture";
  return confirmed ? stateText(confirmed) : "…";
}

export function cameraView(camera) {
  const parts = build("camera");
  const frame = new Picture(parts.frame);
  const startDrawing = drawing(parts, () => camera);
  const showOutlines = keyedList(parts.outlines, regionKey, outlineView);
  const showStates = keyedList(parts.states, regionKey, (region) => stateView(region, camera, frame, startDrawing));
  const showAlbums = keyedList(parts.albums, regionKey, albumView);
  const showChanges = keyedList(parts.changes, JSON.stringify, changeView);
  parts.root.ariaLabel = parts.name.textContent = camera.name;
  parts.draw.onclick = () => startDrawing();
  return {
    root: parts.root,
    update(now) {
      camera = now;
      parts.root.dataset.status = camera.status;
      write(parts.status, [camera.status, camera.problem].filter(Boolean).join(": "));
      parts.draw.disabled = !camera.frame;
      if (camera.frame) {
        parts.root.style.setProperty("--shape", camera.frame.size[0] / camera.frame.size[1]);
        frame.show(frameAddress(camera));
      }
      showOutlines(camera.frame ? camera.regions.filter(({ box }) => box) : [], camera);
      showStates(camera.regions, camera);
      showAlbums(camera.regions, camera);
      showChanges(camera.changes);
    },
  };
}

function outlineView({ name, box }) {
  const root = element("div", { className: "outline" }, element("span", {}, name));
  return { root, update: (_, camera) => place(root, box, camera.frame.size) };
}

function stateView({ name, box }, camera, frame, startDrawing) {
  const parts = build("state");
  const picture = box ? new Picture(parts.crop) : frame;
  const showChoices = choices(parts.choices, (label) => teach(camera.name, name, picture, label));
  parts.crop.hidden = parts.name.hidden = !box;
  parts.name.textContent = name;
  parts.redraw.onclick = () => startDrawing(name);
  parts.remove.onclick = once(() => removeRegion(camera.name, name, box));
  return {
    root: parts.root,
    update(region, now) {
      const { confirmed, latest } = region;
      const hasAnswer = latest?.score !== undefined;
      if (box && now.frame) picture.show(frameAddress(now, name));
      write(parts.label, standingText(region));
      write(parts.detail, [confirmed && `since ${when(confirmed.since)}`, hasAnswer && remark(region)].filter(Boolean).join(" · "));
      parts.label.classList.toggle("stale", !region.is_current);
      parts.tools.hidden = !region.is_drawn;
      showChoices(now.choices, confirmed?.reason ? undefined : confirmed?.label, !hasAnswer);
    },
  };
}

function remark({ confirmed, latest }) {
  if (!confirmed || stateText(confirmed) !== stateText(latest)) return `perhaps ${stateText(latest)}`;
  return latest.label !== null && percent(latest.score);
}

function changeView(row) {
  const what = "label" in row ? stateText(row) : [row.event, row.error].filter(Boolean).join(": ");
  const region = row.roi === undefined ? "" : element("small", {}, `${row.roi} `);
  const text = element("span", { className: "label" in row ? "" : "notice" }, region, what);
  return { root: element("li", {}, element("time", {}, when(row.time)), text) };
}
