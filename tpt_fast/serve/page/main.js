// Turns what the user does into choices.

import { $ } from "../static/dom.js";
import { choose, state } from "./choice.js";
import { Photo, Webcam } from "./sources.js";

const TYPING_PAUSE_MS = 600;

function chooseFile(file) {
  if (file) choose({ source: new Photo({ file }) });
}

// Cells from a spreadsheet come as text and as a picture of themselves. A text field gets the text.
const isForField = ({ target }, transfer) => target.matches?.("textarea, input") && transfer.types.includes("text/plain");

function receive(event, transfer) {
  if (isForField(event, transfer)) return;
  event.preventDefault();
  chooseFile(transfer.files[0]);
}

$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  chooseFile($("file").files[0]);
  $("file").value = ""; // or the same file again would be no change
};
$("webcam").onclick = (event) => {
  if (event.detail > 1) return; // a double click is meant as one
  if (state.source?.live) choose({ source: state.picture && new Photo(state.picture) });
  else choose({ source: new Webcam((error) => choose({ source: null, error })) });
};
$("labels").oninput = () => choose({ labels: $("labels").value }, TYPING_PAUSE_MS);
$("method").onchange = () => choose({ method: $("method").value });
$("again").onclick = () => choose();

document.onpaste = (event) => receive(event, event.clipboardData);
document.ondragleave = () => $("stage").classList.remove("over");
document.ondragover = (event) => {
  if (isForField(event, event.dataTransfer)) return;
  event.preventDefault();
  $("stage").classList.add("over");
};
document.ondrop = (event) => {
  $("stage").classList.remove("over");
  receive(event, event.dataTransfer);
};

choose();
