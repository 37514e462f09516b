// Draws an answer. Labels reach the page only through textContent.

const MOST_VIEWS = 24;
const THUMBNAIL = 144;

export const $ = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

export function showResult(row, bitmap) {
  const { scores, views, size } = row.explanation;
  const kept = views.filter((view) => view.kept);
  $("answer").textContent = row.label ?? "none of these";
  $("score").textContent = percent(row.score);
  $("scores").replaceChildren(...scores.map(scoreItem));
  $("views-title").textContent = `Views kept: ${kept.length} of ${views.length}`;
  $("views").replaceChildren(...(bitmap ? kept.slice(0, MOST_VIEWS).map((view) => thumbnail(view, bitmap, size)) : []));
  $("result").hidden = false;
}

function scoreItem({ label, before, after }) {
  const item = element("li");
  item.append(
    element("span", { className: "name", textContent: label }),
    element("span", { className: "figures", textContent: `${percent(before)} → ${percent(after)}` }),
    bar("before", before),
    bar("after", after),
  );
  return item;
}

function bar(kind, share) {
  const drawn = element("span", { className: `bar ${kind}` });
  drawn.style.width = percent(share);
  return drawn;
}

function thumbnail({ box, flip }, bitmap, [width]) {
  const canvas = element("canvas", { width: THUMBNAIL, height: THUMBNAIL });
  const context = canvas.getContext("2d");
  if (flip) context.setTransform(-1, 0, 0, 1, THUMBNAIL, 0);
  context.drawImage(bitmap, ...box.map((value) => (value * bitmap.width) / width), 0, 0, THUMBNAIL, THUMBNAIL);
  return canvas;
}
