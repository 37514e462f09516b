// Drawing a region on a camera's picture. A mouse may start at any time; a finger scrolls until it is asked to draw.

import { drawRegion, once } from "./actions.js";

const LEAST_DRAG = 8; // pixels on the screen

export function place(outline, [left, top, width, height], [across, down]) {
  const shares = { left: left / across, top: top / down, width: width / across, height: height / down };
  for (const [side, share] of Object.entries(shares)) outline.style[side] = `${100 * share}%`;
}

// `camera` gives the camera as it now stands. The result starts a drawing, of the region with that name if one is given.
export function drawing({ stage, draft, naming, hint, regionName, save, cancel }, camera) {
  let start, box;

  function begin(name) {
    const taken = camera().regions.map((region) => region.name);
    let number = 1;
    while (taken.includes(`region ${number}`)) number++;
    regionName.value = name ?? `region ${number}`;
    naming.hidden = false;
    stage.classList.add("drawing");
    setBox(null);
  }

  function end() {
    naming.hidden = true;
    stage.classList.remove("drawing");
    setBox(null);
  }

  function setBox(drawn) {
    box = drawn;
    draft.hidden = save.disabled = !box;
    if (box) place(draft, box, camera().frame.size);
    const isFirst = camera().regions[0].name === null;
    const effect = isFirst ? "It will be judged in place of the whole picture." : "It will be judged on its own.";
    hint.textContent = box ? `${box[2]} × ${box[3]} pixels. ${effect}` : "Drag over the part to watch.";
  }

  function pixelAt({ clientX, clientY }) {
    const { left, top, width, height } = stage.getBoundingClientRect();
    const shares = [(clientX - left) / width, (clientY - top) / height];
    return shares.map((share, axis) => Math.round(Math.min(1, Math.max(0, share)) * camera().frame.size[axis]));
  }

  stage.onpointerdown = (event) => {
    if (!camera().frame || !event.isPrimary || event.button || (naming.hidden && event.pointerType !== "mouse")) return;
    start = { x: event.clientX, y: event.clientY, pixel: pixelAt(event) };
    stage.setPointerCapture(event.pointerId);
  };
  stage.onpointermove = (event) => {
    if (!start || !event.isPrimary) return;
    if (Math.min(Math.abs(event.clientX - start.x), Math.abs(event.clientY - start.y)) < LEAST_DRAG) return;
    const [[x0, y0], [x1, y1]] = [start.pixel, pixelAt(event)];
    if (naming.hidden) begin();
    setBox([Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)]);
  };
  stage.onpointerup = stage.onpointercancel = (event) => {
    if (start && box && event.pointerType === "mouse") {
      regionName.focus({ preventScroll: true });
      regionName.select();
    }
    start = null;
  };

  const submit = once(async () => {
    const name = regionName.value.trim();
    const before = camera().regions.find((region) => region.name === name)?.box;
    if (await drawRegion(camera().name, name, box, before)) end();
  });
  naming.onsubmit = (event) => {
    event.preventDefault();
    submit(event);
  };
  naming.addEventListener("keydown", ({ key }) => key === "Escape" && end());
  cancel.onclick = end;

  return (name) => {
    begin(name);
    stage.scrollIntoView({ block: "nearest" });
  };
}
