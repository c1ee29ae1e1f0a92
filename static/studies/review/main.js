// The review page: prefetches the next case, submits the current one, and dispatches page-wide events.

import { CaseForm } from "./case.js";
import { firstSendAttempt } from "./outbox.js";
import { findShortcutAction, startsFlagReason } from "./shortcuts.js";

const zoomDialog = document.querySelector("#zoom");
const failureDialog = document.querySelector("#submit-failure");
let currentCase = new CaseForm(document.querySelector(".case"));
let prefetchedCase = null; // a promise of the next case, hidden in the page with its audio loaded
let prefetchController = new AbortController();
let submittingCase = null; // the case whose submission is in flight
let queuedCase = null; // the case after it, if the rater has submitted that too

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
// The timeout is for a hidden tab, which gets no animation frames.
const waitForPaint = () => Promise.race([new Promise(requestAnimationFrame).then(() => sleep(0)), sleep(100)]);

// A submission's reply usually includes `html`. The delay lets the current case render first.
function prefetchNextCase(html) {
  const { id } = currentCase;
  prefetchController = new AbortController();
  const { signal } = prefetchController;
  prefetchedCase = sleep(100).then(() => (html ? appendHiddenCase(html) : fetchCaseAfter(id, signal))).catch(() => null);
}

async function fetchCaseAfter(id, signal) {
  // The outbox may hold a draft of the next case, which the fetched form must include.
  await new Promise((resolve) => {
    firstSendAttempt.finally(resolve);
    signal.onabort = resolve;
    if (signal.aborted) resolve();
  });
  const response = await fetch(`/review/${id}/following`, { redirect: "error", signal });
  return response.status === 200 ? appendHiddenCase(await response.text()) : null;
}

function appendHiddenCase(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  const form = template.content.querySelector(".case");
  const isSameRecording = form.dataset.recordingUrl === currentCase.form.dataset.recordingUrl;
  if (isSameRecording) form.querySelector(".evidence").replaceChildren();
  form.hidden = true;
  document.querySelector(".cases").append(form);
  return new CaseForm(form, isSameRecording && currentCase.player);
}

async function submitCurrentCase() {
  if (currentCase.nextPreviewUrl) location.href = currentCase.nextPreviewUrl;
  if (currentCase.nextPreviewUrl || submittingCase === currentCase || !currentCase.find(".submit")) return;
  if (submittingCase) {
    if (currentCase.saver.sequence) queuedCase = currentCase; // without a change, Enter was pressed twice
    return;
  }
  submittingCase = currentCase;
  prefetchController.abort(); // the request may hang, and the reply can include the next case instead
  const nextCase = await prefetchedCase;
  const submitAndAdvance = nextCase && currentCase.canAdvanceOptimistically() ? advanceThenSubmit : submitThenAdvance;
  const reply = await submitAndAdvance(currentCase, nextCase);
  submittingCase = null;
  if (reply) {
    prefetchNextCase(reply.next === currentCase.id && reply.ahead);
    if (reply.total) showProgress(reply);
  }
  if (reply && queuedCase === currentCase) submitCurrentCase();
  queuedCase = null;
}

// Shows `nextCase` before the request is sent. If the submission fails, shows `answeredCase` again.
async function advanceThenSubmit(answeredCase, nextCase) {
  await switchToCase(nextCase, "sending");
  const reply = await answeredCase.submitAnswers(nextCase);
  nextCase.showPreviousOutcome(reply ? "previous" : "");
  if (reply) {
    answeredCase.remove(nextCase);
  } else {
    switchToCase(answeredCase);
    // The modal dialog absorbs keystrokes that were meant for `nextCase`.
    failureDialog.showModal();
    failureDialog.querySelector("p").focus();
  }
  return reply;
}

async function submitThenAdvance(answeredCase, expectedCase) {
  const reply = await answeredCase.submitAnswers(expectedCase);
  if (!reply) return null;
  const nextCase = reply.form ? appendHiddenCase(reply.form) : reply.next !== null && expectedCase;
  if (!nextCase) return new Promise(() => { location.href = "/"; }); // never settles, so that input stays blocked
  switchToCase(nextCase, "previous");
  for (const unused of [answeredCase, expectedCase]) if (unused && unused !== nextCase) unused.remove(nextCase);
  return reply;
}

async function switchToCase(nextCase, initialState) {
  const previousId = currentCase.id;
  nextCase.replace(currentCase, initialState);
  currentCase = nextCase;
  await waitForPaint();
  if (nextCase.id !== previousId) history.pushState(null, "", `/review/${nextCase.id}/`);
}

function showProgress({ finished, total }) {
  Object.assign(document.querySelector("#progress"), { max: total, value: finished });
  document.querySelector("#count").textContent = `${finished} / ${total}`;
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (startsFlagReason(event, currentCase)) return currentCase.focusReason();
  // keyCode 229 marks a key that an input method handles, including the first and last of a composition.
  if (event.isComposing || event.keyCode === 229) return;
  if (failureDialog.open && event.key === "Escape") event.preventDefault(); // it may be meant for a textarea
  if (zoomDialog.open || failureDialog.open) return;
  const isInTextarea = event.target.matches("textarea");
  if (isInTextarea && event.key === "Escape") currentCase.returnToScores();
  const action = !isInTextarea && findShortcutAction(event, currentCase, submitCurrentCase);
  if (!action && event.key === "Tab") currentCase.setKeysSuspended(true);
  if (!action) return;
  event.preventDefault();
  const isLocked = submittingCase === currentCase || queuedCase === currentCase;
  if (!isLocked && (!event.repeat || event.key.startsWith("Arrow"))) action();
});

// In the capture phase, so that the handlers of the clicked control see the keys resumed. A key's click has no `detail`.
document.addEventListener("click", ({ detail }) => detail && currentCase.setKeysSuspended(false), true);

document.addEventListener("submit", (event) => {
  if (!event.target.matches(".case")) return;
  event.preventDefault();
  submitCurrentCase();
});

document.addEventListener("click", (event) => {
  const { target, detail: clickCount } = event;
  // The second click of a double click would submit the next case.
  if (clickCount > 1 && target.closest(".submit")) event.preventDefault();
  // After a mouse click on a button, Enter must submit instead of activating that button again.
  if (clickCount && target.closest(".case button:not(.revise), .unmark, .case summary, [data-start]")) currentCase.focusScroller();
  const quote = target.closest(".quote");
  if (quote && getSelection().isCollapsed) currentCase.showQuote(quote);
  const picture = target.closest(".picture");
  if (picture) {
    Object.assign(zoomDialog.querySelector("img"), { src: picture.querySelector("img").src, className: "" });
    zoomDialog.showModal();
  }
});

document.addEventListener("change", ({ target }) => target.matches(".player select") && currentCase.focusScroller());

zoomDialog.querySelector("img").onclick = ({ target, offsetX, offsetY }) => {
  if (target.classList.toggle("large")) target.parentElement.scrollTo(offsetX, offsetY);
};

failureDialog.onclose = () => currentCase.focusInvalidField();

document.addEventListener("visibilitychange", () => {
  currentCase.setTimerRunning(!document.hidden);
  if (document.hidden) currentCase.saver.flushDraft({ keepalive: true });
});
addEventListener("beforeunload", (event) => {
  const { isPending, isInOutbox } = currentCase.saver;
  const isSubmittingPrevious = submittingCase && submittingCase !== currentCase;
  if (isSubmittingPrevious || (isPending && (submittingCase || !isInOutbox))) event.returnValue = "unsaved";
});
addEventListener("popstate", () => location.reload());

currentCase.show();
if (location.pathname === "/") history.replaceState(null, "", `/review/${currentCase.id}/`);
if (!currentCase.nextPreviewUrl && currentCase.find(".submit")) prefetchNextCase();
