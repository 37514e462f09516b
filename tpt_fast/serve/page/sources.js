// Where pictures come from. `next` gives { file, bitmap }: what is sent, and what is shown.

import { fetchJpeg } from "../static/api.js";
import { $, element } from "../static/dom.js";

const CAMERA_TROUBLES = {
  NotAllowedError: "The browser is not allowed to use the webcam.",
  NotFoundError: "No webcam was found.",
  NotReadableError: "The webcam is in use by another program, or has failed.",
};

export class Photo {
  live = false;

  constructor({ file, bitmap }) {
    Object.assign(this, { file, bitmap });
  }

  async next(signal) {
    // Sending a folder, or a file that has since changed, would fail as if the server were down.
    await this.file.slice(0, 1).arrayBuffer().catch(() => {
      throw new Error("This file cannot be read. If it has moved or changed, choose it again.");
    });
    if (!this.bitmap) {
      const body = new FormData();
      body.append("image", this.file);
      this.bitmap = await createImageBitmap(await fetchJpeg("preview", { method: "POST", body, signal }));
    }
    return this;
  }

  close() {}
}

export class Webcam {
  live = true;
  #closed = false;
  #track;
  #started;

  // `lost` gets an error if the camera cannot start, or goes away before `close`.
  constructor(lost) {
    const report = (cause) => this.#closed || lost(new Error(cause));
    this.#started = this.#start(report).catch((error) => {
      const insecure = !navigator.mediaDevices && "Browsers allow the webcam only on localhost or over HTTPS.";
      report(insecure || CAMERA_TROUBLES[error.name] || "The webcam cannot be started.");
    });
  }

  async #start(report) {
    const stream = await navigator.mediaDevices.getUserMedia({ video: true });
    [this.#track] = stream.getTracks();
    if (this.#closed) return this.#track.stop();
    this.#track.onended = () => report("The webcam was unplugged or switched off.");
    $("camera").srcObject = stream;
    await $("camera").play();
  }

  async next(signal) {
    await this.#started;
    signal.throwIfAborted();
    const video = $("camera");
    if (this.#track.muted || this.#track.readyState === "ended" || !video.videoWidth) {
      throw new Error("The webcam is sending no picture.");
    }
    const canvas = element("canvas", { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    return { file: await new Promise((done) => canvas.toBlob(done, "image/jpeg", 0.92)), bitmap: canvas };
  }

  close() {
    this.#closed = true;
    this.#track?.stop();
  }
}
