// A region's recent frames and corrections, and the buttons that teach.

import { element } from "../static/dom.js";
import { once, teach, unteach } from "./actions.js";
import { Picture, build, isAiming, keyedList, labelText, percent, when, write } from "./parts.js";

const MOST_BUTTONS = 7;
const KINDS = { change: "a change", unconfirmed: "not confirmed", unchanged: "movement" };

// A button for each label, or a menu if they are many. It returns a function that shows them.
export function choices(container, choose) {
  const chosen = once(choose);
  let shown;
  return (labels, said, isOff = false) => {
    if (shown !== JSON.stringify(labels)) {
      shown = JSON.stringify(labels);
      container.replaceChildren(...(labels.length > MOST_BUTTONS ? [menu(labels, chosen)] : buttons(labels, chosen)));
    }
    [...container.children].forEach((control, place) => {
      control.disabled = isOff;
      control.classList.toggle("said", control.matches("button") && labels[place] === said);
    });
  };
}

function buttons(labels, chosen) {
  return labels.map((label) => {
    const properties = { className: label === null ? "none" : "", onclick: (event) => chosen(event, label) };
    return element("button", properties, labelText(label));
  });
}

function menu(labels, chosen) {
  const options = ["It shows …", ...labels.map(labelText)].map((text) => new Option(text));
  const select = element("select", { ariaLabel: "The right label" }, ...options);
  select.onchange = (event) => {
    chosen(event, labels[select.selectedIndex - 1]);
    select.selectedIndex = 0;
  };
  return select;
}

export function albumView() {
  const parts = build("album");
  const showShots = keyedList(parts.shots, (shot) => shot.id, shotView);
  const showLessons = keyedList(parts.lessons, (lesson) => lesson.id, lessonView);
  let shots = [];
  return {
    root: parts.root,
    update(region, camera) {
      const count = region.lessons.length;
      if (!isAiming() || !shots.length) shots = region.shots;
      write(parts.title, region.name === null ? "Recent frames" : `Recent frames of ${region.name}`);
      write(parts.count, `${count} correction${count === 1 ? "" : "s"}`);
      parts.corrections.hidden = !count;
      showShots(shots, region, camera);
      showLessons(region.lessons, camera);
    },
  };
}

function shotView(shot, region, camera) {
  const parts = build("shot");
  const picture = new Picture(parts.picture);
  let lessonId;
  const showChoices = choices(parts.choices, async (label) => {
    lessonId = (await teach(camera.name, region.name, picture, label))?.id;
  });
  parts.root.id = `shot-${shot.id}`;
  parts.label.textContent = labelText(shot.label);
  parts.time.textContent = when(shot.time);
  parts.kind.textContent = [shot.label !== null && percent(shot.score), KINDS[shot.kind]].filter(Boolean).join(" · ");
  parts.undo.onclick = once(() => unteach(lessonId));
  return {
    root: parts.root,
    update(_, { lessons }, { choices: labels }) {
      const lesson = lessons.find(({ id }) => id === lessonId);
      picture.show(`shots/${shot.id}`);
      showChoices(labels, shot.label);
      parts.choices.classList.toggle("answered", Boolean(lesson));
      parts.taught.hidden = !lesson;
      if (lesson) write(parts.lesson, `✓ ${labelText(lesson.label)}`);
    },
  };
}

function lessonView(lesson) {
  const parts = build("lesson");
  const picture = new Picture(parts.picture);
  parts.undo.onclick = once(() => unteach(lesson.id));
  return {
    root: parts.root,
    update(_, camera) {
      const isListed = lesson.label === null || camera.choices.includes(lesson.label);
      picture.show(`lessons/${lesson.id}`);
      write(parts.label, labelText(lesson.label) + (isListed ? "" : " (not in the list now)"));
    },
  };
}
