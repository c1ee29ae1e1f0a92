// Admin and staff pages: confirmation dialogs, and the polling rate and error handling of htmx requests.

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// The pause after a request, as a multiple of its duration, so that polling leaves the server mostly idle.
const POLL_DELAY_FACTOR = 5;
const MAX_DELAY_MS = 30000;

let requestStartTime = 0;
let nextPollTime = 0;
let retryDelayMs = 0;

const errorNotice = Object.assign(document.createElement("p"), { id: "update-error", className: "notice error" });
errorNotice.setAttribute("role", "alert");

function showError(responseText = "") {
  const errorPage = new DOMParser().parseFromString(responseText, "text/html");
  const message =
    errorPage.querySelector("#error-message")?.textContent ?? document.querySelector("[name=update-error]").content;
  // A screen reader announces every change, so a failed retry must not repeat the message.
  if (errorNotice.textContent !== message) errorNotice.textContent = message;
  if (!errorNotice.isConnected) document.querySelector("main").append(errorNotice);
  // The loading indicator is hidden, not removed, because it triggers the retries.
  const indicator = document.querySelector("#load-figures");
  if (indicator) Object.assign(indicator, { hidden: true, className: "" });
}

document.addEventListener("htmx:config:request", (event) => {
  const isPoll = event.detail.ctx.sourceEvent.type === "every";
  if (isPoll && (document.hidden || performance.now() < nextPollTime)) event.preventDefault();
});

document.addEventListener("htmx:before:request", () => {
  requestStartTime = performance.now();
  nextPollTime = Infinity;
});

// Only `render_page` sets HX-Retarget. Any other response, such as an error page or a proxy's, is not swapped in.
document.addEventListener("htmx:after:request", (event) => {
  const { retarget, redirect } = event.detail.ctx.hx;
  if (!retarget && !redirect) event.preventDefault();
});

document.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
  if (ctx.hx?.redirect) return;
  if (ctx.status === "swapped") {
    retryDelayMs = 0;
    errorNotice.remove();
  } else {
    retryDelayMs = Math.min(2 * retryDelayMs || 1000, MAX_DELAY_MS);
    showError(ctx.text);
  }
  const now = performance.now();
  const pollDelayMs = Math.min(POLL_DELAY_FACTOR * (now - requestStartTime), MAX_DELAY_MS);
  nextPollTime = now + Math.max(retryDelayMs, pollDelayMs);
});
