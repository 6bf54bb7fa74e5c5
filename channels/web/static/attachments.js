// The files that wait in the composer, and the recorder that makes one from the microphone.

import { button, element, tr } from "./dom.js";
import { keep } from "./storage.js";

const LONGEST_RECORDING_MS = 600_000;
const RECORDING_BITS_A_SECOND = 32_000;

export class Attachments {
  files = [];
  limits = { files: 10, bytes: 20_000_000 };
  #reading = Promise.resolve();
  #failures = 0;
  #recorder = null;
  #recorded = Promise.resolve();

  constructor(list, recordButton, { onChange, onProblem }) {
    Object.assign(this, { list, recordButton, onChange, onProblem });
    recordButton.hidden = !(navigator.mediaDevices && window.MediaRecorder);
    recordButton.onclick = () => (this.#recorder ? this.#recorder.stop() : this.#record());
  }

  add(chosen, { voice = false } = {}) {
    this.onProblem("");
    for (const file of chosen) {
      this.#reading = this.#reading.then(() => this.#read(file, voice)).catch((error) => {
        this.#failures += 1;
        this.onProblem(error.message);
      });
    }
  }

  /** Ends a recording, and waits until every file has been read. Gives whether all that were still to come are there. */
  async finish() {
    const failures = this.#failures;
    this.#recorder?.stop();
    await this.#recorded;
    await this.#reading;
    return this.#failures === failures;
  }

  replace(files) {
    this.files = files;
    keep("files", files);
    const chips = files.map((file) => {
      const chip = button("chip", "", () => this.replace(this.files.filter((other) => other !== file)));
      chip.append(element("span", "name", file.name), element("span", "", "×"));
      return Object.assign(chip, { ariaLabel: tr("Remove {name}", file) });
    });
    this.onChange(() => this.list.replaceChildren(...chips));
  }

  async #read(file, voice) {
    const { files: most, bytes } = this.limits;
    const size = this.files.reduce((sum, other) => sum + other.size, file.size);
    if (this.files.length >= most) throw new Error(tr("A message takes at most {limit} files.", { limit: most }));
    if (size > bytes) throw new Error(tr("{name} is too large: the limit is {limit} MB a message.", { name: file.name, limit: bytes / 1e6 }));
    const address = await new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve(reader.result);
      reader.onerror = () => reject(new Error(tr("{name} could not be read.", file)));
      // Without its type, which may hold a comma, the address has only one.
      reader.readAsDataURL(file.slice());
    });
    this.replace([...this.files, { name: file.name, type: file.type, size: file.size, voice, data: address.split(",")[1] ?? "" }]);
  }

  async #record() {
    this.recordButton.disabled = true;
    const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch(() => null);
    this.recordButton.disabled = false;
    if (!stream) return this.onProblem(tr("The microphone is not available. Allow this page to use it, then try again."));
    const recorder = (this.#recorder = new MediaRecorder(stream, { audioBitsPerSecond: RECORDING_BITS_A_SECOND }));
    const timer = setTimeout(() => recorder.stop(), LONGEST_RECORDING_MS);
    this.#recorded = new Promise((resolve) => (recorder.ondataavailable = resolve)).then(({ data }) => {
      clearTimeout(timer);
      stream.getTracks().forEach((track) => track.stop());
      [this.#recorder, this.recordButton.ariaPressed] = [null, false];
      const [type] = data.type.split(";");
      if (data.size) this.add([new File([data], `recording.${type.split("/")[1]}`, { type })], { voice: true });
    });
    recorder.start();
    this.recordButton.ariaPressed = true;
  }
}
