// The audio player. The server renders the waveform, and a transparent range input over it seeks.

const SLICE_COUNT = 100;
const REWIND_SECONDS = 5;
let playbackRate = "1"; // shared by all cases

export class Player {
  constructor(root, transcript) {
    this.root = root;
    this.audio = root.querySelector("audio");
    this.slider = root.querySelector("input");
    this.rateSelect = root.querySelector("select");
    this.errorNotice = root.querySelector(".error");
    this.transcript = transcript;
    this.phrases = [...transcript.querySelectorAll("[data-start]")];
    this.playedSlices = Array(SLICE_COUNT).fill("0");

    // A click that ends a text selection does not start playback.
    transcript.onclick = ({ target }) => getSelection().isCollapsed && this.playPhrase(target);
    root.querySelector(".play").onclick = () => this.togglePlayback();
    root.querySelector(".rewind").onclick = () => this.rewind();
    this.slider.oninput = () => this.seekTo(Number(this.slider.value));
    this.rateSelect.onchange = () => { playbackRate = this.rateSelect.value; this.applyPlaybackRate(); };
    this.audio.onplay = this.audio.onpause = () => root.classList.toggle("playing", !this.audio.paused);
    this.audio.ontimeupdate = () => this.render();
    this.audio.onerror = () => { this.errorNotice.hidden = false; };
    this.errorNotice.hidden = !this.audio.error;
  }

  // Returns a bit string with a 1 for each equal slice whose midpoint was played, here or in `earlierSlices`.
  updatePlayedSlices(earlierSlices = "") {
    const { played } = this.audio;
    const ranges = Array.from({ length: played.length }, (_, index) => [played.start(index), played.end(index)]);
    for (let index = 0; index < SLICE_COUNT; index += 1) {
      const midpoint = ((index + 0.5) * this.slider.max) / SLICE_COUNT;
      const wasPlayed = ranges.some(([start, end]) => start <= midpoint && midpoint <= end);
      if (wasPlayed || earlierSlices[index] === "1") this.playedSlices[index] = "1";
    }
    return this.playedSlices.join("");
  }

  applyPlaybackRate() {
    this.rateSelect.value = playbackRate;
    this.audio.defaultPlaybackRate = this.audio.playbackRate = Number(playbackRate);
  }

  togglePlayback() {
    if (this.audio.error) {
      const position = this.audio.currentTime;
      this.errorNotice.hidden = true;
      this.updatePlayedSlices(); // load() resets audio.played
      this.audio.load();
      this.seekTo(position);
    }
    // onerror reports a failed load.
    if (this.audio.paused) this.audio.play().catch(() => {});
    else this.audio.pause();
  }

  playPhrase(element) {
    const phrase = element.closest("[data-start]");
    if (!phrase) return;
    this.seekTo(Number(phrase.dataset.start));
    if (this.audio.paused) this.togglePlayback();
  }

  rewind() {
    this.seekBy(-REWIND_SECONDS);
  }

  seekBy(seconds) {
    this.seekTo(Math.max(0, this.audio.currentTime + seconds));
  }

  seekTo(seconds) {
    this.audio.currentTime = seconds;
    this.render();
  }

  render() {
    const { currentTime } = this.audio;
    const timestamp = `${Math.floor(currentTime / 60)}:${String(Math.floor(currentTime % 60)).padStart(2, "0")}`;
    this.slider.value = currentTime;
    this.slider.setAttribute("aria-valuetext", timestamp);
    this.root.querySelector(".time span").textContent = timestamp;
    this.root.querySelector(".played").style.transform = `translateX(${(100 * currentTime) / this.slider.max - 100}%)`;
    this.highlightPhrase(currentTime + 0.01); // a seek can end slightly before its target
  }

  highlightPhrase(seconds) {
    const phrase = this.phrases.find(({ dataset }) => seconds >= dataset.start && seconds < dataset.end);
    if (phrase === this.activePhrase) return;
    this.activePhrase?.classList.remove("active-phrase");
    this.activePhrase = phrase;
    if (!phrase) return;
    phrase.classList.add("active-phrase");
    // scrollIntoView would also scroll the page, where the rater may be reading.
    const { transcript } = this;
    const top = phrase.offsetTop - transcript.scrollTop;
    if (top < 0 || top + phrase.offsetHeight > transcript.clientHeight) transcript.scrollTop = phrase.offsetTop - 30;
  }

  // Browsers limit the number of audio elements that hold a source.
  releaseAudio() {
    this.audio.removeAttribute("src");
    this.audio.load();
  }
}
