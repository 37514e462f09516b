// Draws the state.

import { $, element } from "../static/dom.js";

const MOST_VIEWS = 24;
const THUMBNAIL = 144;
const SLOW_VIEWS = 8;
const VISIBLE_CHANGE = 0.01;

const percent = (share) => `${(100 * share).toFixed(1)}%`;
let drawn = {};

export function draw(state) {
  const { source, picture, answer, error, working } = state;
  const live = Boolean(source?.live);
  if (state.settings && !drawn.settings) drawSettings(state);
  if (picture && !live && picture !== drawn.picture) drawPicture(picture.bitmap);
  if (answer && answer !== drawn.answer) drawAnswer(answer);
  drawn = { ...state };

  $("camera").hidden = !live;
  $("picture").hidden = live || !picture;
  $("invitation").hidden = Boolean(live || picture || (source && working));
  $("webcam").textContent = live ? "Stop the webcam" : "Use the webcam";
  for (const part of [$("result"), $("details")]) {
    part.hidden = !answer;
    part.classList.toggle("stale", working);
  }
  $("error").textContent = error?.message ?? "";
  $("error").hidden = !error;
  $("again").hidden = !error?.mayPass || live;
  $("status").textContent = status(state);
}

function status({ source, answer, error, working }) {
  if (error) return "";
  if (!source) return "The answer will appear here.";
  if (working) return "Working …";
  const { row, ms } = answer;
  const time = ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
  const remarks = [row.label === null && "No label fits well enough", time, row.tuned && "prompt tuned", row.backend];
  return remarks.filter(Boolean).join(" · ");
}

function drawSettings({ settings, labels, method }) {
  $("labels").value = labels;
  const options = Object.entries(settings.costs).map(([name, cost]) => new Option(`${name} · ${price(cost)}`, name));
  $("method").replaceChildren(...options);
  $("method").value = method;
}

function price({ views, most_views: most, memory }) {
  const count = `${most > views ? `${views} to ${most}` : views} view${most > 1 ? "s" : ""}`;
  return [count, views >= SLOW_VIEWS && "slow", memory && "remembers"].filter(Boolean).join(", ");
}

function drawPicture(bitmap) {
  const { width, height } = bitmap;
  Object.assign($("picture"), { width, height }).getContext("2d").drawImage(bitmap, 0, 0);
}

function drawAnswer({ row, bitmap }) {
  const { scores, views, size } = row.explanation;
  const ranking = row.top.map((entry, rank) => ({ ...entry, before: scores[rank].before }));
  const moved = ranking.some(({ score, before }) => Math.abs(score - before) > VISIBLE_CHANGE);
  const kept = views.filter((view) => view.kept);
  $("answer").textContent = row.label ?? "none of these";
  $("score").textContent = row.label === null ? "" : percent(row.score);
  $("scores").replaceChildren(...ranking.map(scoreItem));
  $("scores").classList.toggle("moved", moved);
  $("key").hidden = !moved;
  $("views-title").textContent = `Views kept: ${kept.length} of ${views.length}`;
  $("views").replaceChildren(...kept.slice(0, MOST_VIEWS).map((view) => thumbnail(view, bitmap, size)));
}

function scoreItem({ label, score, before }) {
  const bar = element("span", { className: "bar" });
  bar.style.setProperty("--score", percent(score));
  bar.style.setProperty("--before", percent(before));
  const figure = element("span", { className: "figure" }, percent(score));
  return element("li", {}, element("span", { className: "name" }, label), figure, bar);
}

function thumbnail({ box, flip }, bitmap, size) {
  const canvas = element("canvas", { width: THUMBNAIL, height: THUMBNAIL });
  const context = canvas.getContext("2d");
  const scales = [bitmap.width / size[0], bitmap.height / size[1]];
  if (flip) context.setTransform(-1, 0, 0, 1, THUMBNAIL, 0);
  context.drawImage(bitmap, ...box.map((value, axis) => value * scales[axis % 2]), 0, 0, THUMBNAIL, THUMBNAIL);
  return canvas;
}
