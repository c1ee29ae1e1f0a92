// The participant's page. It contains all steps, so a visit continues offline.

import * as microphone from "./microphone.js";
import { Outbox, postForm } from "./outbox.js";
import { stopSpeech, speakInstruction } from "./voice.js";

// The check requires 0.5 s of input above MIN_VOICE_LEVEL and 9 dB above the lowest level.
const MIN_VOICE_LEVEL = 0.25;
const MIN_LEVEL_ABOVE_NOISE = 0.15;
const REQUIRED_VOICED_COUNT = 10;
const HINT_DELAY_MS = 8000;
// Start and Stop have the same position, so a tremor could press both.
const DEBOUNCE_MS = 600;
// The localStorage key of the visit that was opened last on this device.
const LAST_VISIT_KEY = "cogreview.lastVisit";

const getElement = (id) => document.getElementById(id);
const sections = [...document.querySelectorAll("section")];
const tasks = sections.filter((section) => section.dataset.maxSeconds);
const pageData = document.querySelector("main").dataset;
const rejections = JSON.parse(getElement("rejections").textContent);
const outbox = new Outbox(pageData, { onResponse: handleResponse, onChange: showProgress });
let recording = null;
let debounceTimer = null;
// "when-complete" after the last task, and "now" after the Finish button.
let finishRequest = null;
let isLocked = false;

function setState(element, state) {
  if (element.dataset.state !== state && element.matches("section:not([hidden])")) debounceButtons();
  element.dataset.state = state;
  for (const child of element.querySelectorAll("[data-states]")) {
    const owner = child.closest("section, .summary");
    if (owner === element) child.hidden = !child.dataset.states.split(" ").includes(state);
  }
}

function debounceButtons() {
  clearTimeout(debounceTimer);
  const buttons = document.querySelectorAll("button");
  buttons.forEach((button) => button.setAttribute("aria-disabled", "true"));
  debounceTimer = setTimeout(() => buttons.forEach((button) => button.removeAttribute("aria-disabled")), DEBOUNCE_MS);
}

function showSection(section) {
  if (isLocked) return;
  stopSpeech();
  debounceButtons();
  sections.forEach((candidate) => { candidate.hidden = candidate !== section; });
  scrollTo(0, 0);
  section.querySelector("h1").focus();
  if (section.dataset.state === "ready" && section.querySelector(".instruction")) speakInstruction(section);
}

function lockPage(sectionId) {
  showSection(getElement(sectionId));
  isLocked = true;
}

function getUploadState(task) {
  if (outbox.visitTakes.some((take) => take.task === task.id && !take.held)) return "waiting";
  if (rejections[task.id]) return "rejected";
  return "received" in task.dataset ? "sent" : "missing";
}

function getVisitState(uploadStates) {
  if (uploadStates.includes("waiting")) return "sending";
  if (uploadStates.includes("rejected")) return "rejected";
  return uploadStates.includes("missing") ? "incomplete" : "complete";
}

function showProgress() {
  const states = tasks.map(getUploadState);
  tasks.forEach((task, index) => {
    setState(document.querySelector(`[data-task="${task.id}"]`), states[index]);
    const notice = getElement(`rejection-${task.id}`);
    notice.hidden = states[index] !== "rejected" || task.dataset.state === "recording";
    notice.querySelector("span").textContent = rejections[task.id] || "";
  });
  const visitState = getVisitState(states);
  setState(getElement("done"), visitState);
  setState(getElement("finished"), visitState);
  for (const failure of ["offline", "expired"]) getElement(failure).hidden = outbox.failure !== failure;
  getElement("unstored").hidden = !outbox.visitTakes.some((take) => take.unstored);
  const shouldFinish = finishRequest === "now" || (finishRequest && visitState === "complete");
  if (shouldFinish && visitState !== "sending") sendFinishRequest();
}

// The page locks at once. After a failure, the next upload pass repeats the request.
async function sendFinishRequest() {
  lockPage("finished");
  finishRequest = null;
  const { status } = await postForm(`${location.pathname}finish`);
  if (status !== 201 && status !== 404) finishRequest = "now";
}

function handleResponse(take, error) {
  const task = getElement(take.task);
  if (error || !take.interrupted) rejections[task.id] = error;
  if (!error) task.dataset.received = "";
  const isMissing = !("received" in task.dataset) && getUploadState(task) !== "waiting";
  if (task.dataset.state === "saved" && isMissing) setState(task, "ready");
}

// Open the microphone. On failure, show the reason and return undefined.
async function startLevelMeter(section, onLevel) {
  let failure = null;
  setState(section, "opening");
  const input = await microphone.openMicrophone((level) => {
    section.querySelector("meter").value = level;
    onLevel(level);
  }).catch((error) => { failure = error.name === "NotAllowedError" ? "denied" : "no-microphone"; });
  for (const id of ["denied", "no-microphone"]) getElement(id).hidden = id !== failure;
  if (failure) setState(section, "ready");
  return input;
}

const formatDuration = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

const actions = {
  speakInstruction,

  async checkMicrophone(section) {
    let [noiseLevel, voicedCount, resolveCheck] = [1, 0, null];
    const checkPassed = new Promise((resolve) => { resolveCheck = resolve; });
    const input = await startLevelMeter(section, (level) => {
      if (level) noiseLevel = Math.min(noiseLevel, level);
      if (level > Math.max(MIN_VOICE_LEVEL, noiseLevel + MIN_LEVEL_ABOVE_NOISE) && ++voicedCount === REQUIRED_VOICED_COUNT) resolveCheck();
    });
    if (!input) return;
    setState(section, "listening");
    const hintTimer = setTimeout(() => setState(section, "unheard"), HINT_DELAY_MS);
    await checkPassed;
    clearTimeout(hintTimer);
    input.close();
    setState(section, "heard");
  },

  // Skip the tasks that were recorded before a reload.
  showNextStep(section) {
    const hasStarted = tasks.some((task) => task.dataset.state !== "ready");
    const isPending = (candidate) => (candidate.id === "welcome" ? !hasStarted : candidate.dataset.state !== "saved");
    const nextSection = sections.slice(sections.indexOf(section) + 1).find(isPending);
    if (nextSection.id === "done") finishRequest = "when-complete";
    showSection(nextSection);
    showProgress();
  },

  async startRecording(task) {
    stopSpeech();
    let startTime = performance.now();
    const input = await startLevelMeter(task, () => {
      task.querySelector(".clock").textContent = formatDuration((performance.now() - startTime) / 1000);
    });
    if (!input) return;
    startTime = performance.now();
    const take = outbox.startTake(task.id);
    const onChunk = (blob) => outbox.appendChunk(take, blob);
    recording = microphone.recordStream(input.stream, Number(task.dataset.maxSeconds), onChunk);
    task.querySelector(".speech-unavailable").hidden = true;
    setState(task, "recording");
    const reason = await recording.finished;
    input.close();
    if (reason !== "interrupted") await outbox.releaseTakes(task.id, false);
    recording = null;
    task.querySelector(".time-up span").hidden = reason !== "time";
    setState(task, reason === "interrupted" ? "interrupted" : "saved");
    showProgress();
    outbox.uploadAll();
  },

  stopRecording: () => recording.stop(),

  // An interrupted take is uploaded even if the participant records again, because the retake may fail.
  async resetTask(task) {
    finishRequest = null;
    setState(task, "ready");
    showSection(task);
    await outbox.releaseTakes(task.id, true);
  },

  finishVisit() {
    finishRequest = "now";
    showProgress();
  },

  revisitTask: (_section, button) => actions.resetTask(getElement(button.closest(".summary").dataset.task)),

  async keepTake(task) {
    await outbox.releaseTakes(task.id, false);
    setState(task, "saved");
    showProgress();
    outbox.uploadAll();
  },
};

// On a shared tablet, the Back button and an old tab lead to the previous participant's page.
function watchLastVisit() {
  const checkLastVisit = () => {
    if ((localStorage.getItem(LAST_VISIT_KEY) || pageData.visit) !== pageData.visit) lockPage("other-visit");
  };
  try {
    if (performance.getEntriesByType("navigation")[0]?.type !== "navigate") checkLastVisit();
    if (!isLocked) localStorage.setItem(LAST_VISIT_KEY, pageData.visit);
  } catch {
    return; // Storage is disabled. The server still locks a finished visit.
  }
  addEventListener("pageshow", checkLastVisit);
  addEventListener("storage", checkLastVisit);
}

async function initializePage() {
  sections.forEach((section) => setState(section, section.dataset.state));
  const unsupportedReason = microphone.findUnsupportedReason();
  if (unsupportedReason) {
    getElement(unsupportedReason).hidden = false;
    getElement("check").hidden = true;
    return;
  }
  await outbox.loadTakes();
  for (const task of tasks) {
    const takes = outbox.visitTakes.filter((take) => take.task === task.id && !take.interrupted);
    if (takes.length) setState(task, takes.some((take) => take.held) ? "interrupted" : "saved");
  }
  const isRecorded = tasks.every((task) => task.dataset.state === "saved");
  // A reopened visit has no pending takes, and must not finish again by itself.
  if (isRecorded && outbox.visitTakes.length) finishRequest = "when-complete";
  if ("finished" in pageData) {
    lockPage("finished");
    for (const task of tasks) await outbox.releaseTakes(task.id, true);
  }
  watchLastVisit();
  showProgress();
  showSection(getElement(isRecorded ? "done" : "check"));
  outbox.uploadAll();

  document.addEventListener("click", ({ target }) => {
    if (!target.dataset.action || target.hasAttribute("aria-disabled")) return;
    actions[target.dataset.action](target.closest("section"), target);
  });
  addEventListener("beforeunload", (event) => {
    if (!recording && !outbox.visitTakes.some((take) => take.unstored)) return;
    event.preventDefault();
    event.returnValue = "?";
  });
}

initializePage();
